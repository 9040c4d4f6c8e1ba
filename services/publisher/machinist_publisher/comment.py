"""The state comment: where the work stands, and every decision that led there."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from machinist_events import schema as ev
from machinist_events.issue import Bookmark
from machinist_events.log import Page
from machinist_events.seal import fingerprint
from machinist_events.story import Story
from machinist_events.timeline import headline
from machinist_github import state_comment
from machinist_publisher.room import Room, left_out, within_limit
from machinist_publisher.rounds import tell_environment, tell_rounds
from machinist_screening.markdown import Markdown, render
from machinist_screening.text import cut, one_line


def body(story: Story, log: Page) -> Markdown:
    return within_limit(partial(_parts, story, log))


def _parts(story: Story, log: Page, room: Room) -> Iterator[Markdown]:
    bookmark = Bookmark(
        branch=story.issue.branch if story.pushed_sha else None,
        pull_request=story.pull.number if story.pull else None,
        repairs=story.repairs,
        last_heard=max((remark.position for remark in story.remarks), default=""),
        log_head=log.end.tip.hash,
    )
    yield Markdown(state_comment.header(bookmark))
    yield render(t"### Machinist: {story.phase.replace('-', ' ')}\n")
    if story.rest:
        reason, _, more = cut(story.rest.reason, room.prose_bytes).partition("\n")
        shown = render(t"{more:block}" if story.rest.outcome == "blocked" else t"{more:prose}")
        yield render(t"{reason}\n{shown if more else ''}\n**Next:** {story.rest.next_action}\n")
    yield from _standing(story)
    yield from tell_environment(story, room)
    if story.plan and room.quote_bytes:
        criteria = [render(t"- {room.line(each)}") for each in story.plan.acceptance_criteria]
        plan = cut(story.plan.plan, room.quote_bytes)
        yield render(
            t"\n<details><summary>Plan</summary>{plan:prose}"
            t"Acceptance criteria:\n\n{criteria}\n\n</details>"
        )
    yield from tell_rounds(story, story.rounds, room)
    yield from _decisions(log.events, room)
    last = log.events[-1]
    told = t"Event log: {last.seq} events, head {bookmark.log_head}"
    if isinstance(last, ev.Sealed):
        told += t", sealed by the key {fingerprint(last.key)}"
    yield render(t"\n<sub>" + told + t"</sub>")


def _standing(story: Story) -> Iterator[Markdown]:
    if story.pull:
        yield render(t"- Pull request: [#{story.pull.number}]({story.pull.url:url})")
    if story.pushed_sha:
        yield render(t"- Branch: {story.issue.branch:code}\n- Head: {story.pushed_sha}")
    if story.head and story.head.sha != story.pushed_sha:
        yield render(t"- Not pushed: {story.head.sha:code}")
    yield render(t"- Repairs: {story.repairs}")


def _decisions(events: list[ev.Event], room: Room) -> Iterator[Markdown]:
    told = [(event, text) for event in events if (text := headline(event))]

    def occasion(entry: tuple[ev.Event, str]) -> tuple[int, str]:
        return entry[0].at_ms, entry[0].reason if isinstance(entry[0], ev.Decided) else ""

    rows = [(*key, ", ".join(text for _, text in row)) for key, row in groupby(told, occasion)]
    reason_bytes = max(room.quote_bytes // 10, 200)
    yield render(t"\n#### Decisions\n")
    yield from left_out(len(rows) - room.items, "Earlier decisions")
    yield render(t"| UTC | Decision | Reason |\n|---|---|---|")
    for at_ms, reason, what in rows[-room.items :]:
        at = datetime.fromtimestamp(at_ms / 1000, UTC)
        yield render(t"| {at:%b %d %H:%M:%S} | {what} | {one_line(reason, reason_bytes)} |")
