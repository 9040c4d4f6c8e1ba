"""The pull request's title and body. The scribe gives the prose; the facts come from the log."""

from collections.abc import Iterator
from functools import partial

from machinist_events.story import Story
from machinist_events.usage import Tokens
from machinist_publisher.room import Room, within_limit
from machinist_publisher.rounds import tell_environment, tell_rounds
from machinist_screening.markdown import Markdown, defuse, render
from machinist_screening.text import cut, one_line

_TITLE_BYTES_MAX = 250  # with `[WIP] `, within GitHub's 256 characters


def is_finished(story: Story) -> bool:
    """Whether the pull request is ready, or is being made so."""
    stopped = story.phase in ("needs-human", "blocked")
    return story.approved and story.prose is not None and not stopped


def title(story: Story, *, is_draft: bool) -> str:
    given = one_line(story.prose.title if story.prose else story.issue.title)
    # Defusing makes it longer, and a title of invisible characters is none.
    words = one_line(defuse(given), _TITLE_BYTES_MAX) or f"Issue {story.issue.number}"
    return words if is_draft or is_finished(story) else f"[WIP] {words}"


def body(story: Story) -> Markdown:
    return within_limit(partial(_parts, story))


def _parts(story: Story, room: Room) -> Iterator[Markdown]:
    if story.prose and is_finished(story):
        yield render(t"{cut(story.prose.body, room.prose_bytes):prose}")
    else:
        yield render(t"**Unfinished:** this change has not passed its review and tests yet.\n")
    yield render(t"Closes #{story.issue.number}\n\n### Verification\n")
    if is_finished(story):
        yield render(
            t"Commit {story.revision.sha} passed four independent reviews and the gate. "
            t"Repairs: {story.repairs}.\n"
        )
    yield from tell_environment(story, room)
    # Nothing here changes while a round is under way, which saves a write for each step.
    settled = [each for each in story.rounds if story.rest or each.outcome != "open"]
    yield from tell_rounds(story, settled, room)
    if story.rest or is_finished(story):
        yield from _cost(story)


def _cost(story: Story) -> Iterator[Markdown]:
    yield render(t"\n### Cost\n")
    if not story.spent:
        yield render(t"No model tokens were counted.")
        return
    yield render(t"| Role | Input tokens | Cached | Output | Total |\n|---|--:|--:|--:|--:|")
    for role, each in (*story.tokens_by_role.items(), ("All", sum(story.spent.values(), Tokens()))):
        yield render(
            t"| {role} | {each.input:,} | {each.cached:,} | {each.output:,} | {each.total:,} |"
        )
