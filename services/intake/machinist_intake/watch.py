"""What has happened on GitHub to an issue that we have taken on."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from machinist_events import schema as ev
from machinist_events.bus import Activity, Bus
from machinist_events.issue import IssueRef
from machinist_events.story import Story
from machinist_git.mirror import Mirrors
from machinist_github.client import Repository
from machinist_github.closure import closure_of
from machinist_github.session import GitHub
from machinist_github.shapes import Pull
from machinist_intake.checks import read_checks
from machinist_intake.rota import rota, tolerating
from machinist_screening.secrets import Secrets
from machinist_telemetry.context import Anchor, Scope
from machinist_telemetry.spans import span

_AT_ONCE = 32


@dataclass(frozen=True)
class Watch:
    bus: Bus
    github: GitHub
    mirrors: Mirrors
    secrets: Secrets

    async def serve(self, every_s: float) -> None:
        """Watch the issues that are being worked on."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._hasten())
            await asyncio.sleep(every_s)  # whoever admitted them has only just looked
            await rota(
                self._under_way,
                self.poll,
                every_s,
                _AT_ONCE,
                wait_s_max=every_s,
                newcomers_wait=True,
            )

    async def poll(self, issue: IssueRef) -> tuple[Story | None, bool]:
        """Report whatever is new. Returns the story before that, and whether all is still open."""
        if (story := await self.bus.desk.recall("intake", issue)) is None:
            return None, False
        return story, not isinstance(await self._report(story, self._news), ev.Closed)

    async def note_closure(self, issue: IssueRef) -> bool:
        """Record who merged or closed a resting issue's pull request while nobody was watching."""
        story = await self.bus.desk.recall("intake", issue)
        if not (story and story.rest and story.pull) or story.pull.closed:
            return False
        return await self._report(story, self._closure) is not None

    async def _closure(self, story: Story) -> ev.Closed | None:
        closed, _ = await closure_of(self._repository(story), story)
        return closed if closed and closed.what == "pull request" else None

    async def _report(
        self, story: Story, look: Callable[[Story], Awaitable[ev.Input | None]]
    ) -> ev.Input | None:
        """A look that finds nothing new leaves no span."""
        with Scope("intake") as scope, span("watch") as watching:
            if news := await look(story):
                if not _is_known(story, news):
                    scope.anchor = Anchor.of(story.run_id)
                    watching.note({"machinist.input": str(news.__struct_config__.tag)})
                await self.bus.desk.tell("intake", story.issue.ref, news)
            return news

    async def _under_way(self) -> list[IssueRef]:
        return [issue for issue, each in (await self.bus.unfinished()).items() if each.is_under_way]

    async def _hasten(self) -> None:
        """Read a round's checks as soon as nothing else is left, without waiting for a poll."""

        async def read(issue: IssueRef) -> None:
            story = await self.bus.desk.recall("intake", issue)
            is_due = story and story.awaits_checks and story.round and story.round.checks is None
            if story and is_due and self.bus.owns(story.job):
                await self._report(story, self._checks)

        def hear(issue: IssueRef, activity: Activity) -> None:
            if activity.unchecked_sha:
                tasks.create_task(tolerating(issue, read(issue)))

        async with asyncio.TaskGroup() as tasks, self.bus.listening(hear):
            await asyncio.Event().wait()

    async def _news(self, story: Story) -> ev.Input | None:
        closed, pull = await closure_of(self._repository(story), story)
        if closed or pull is None:
            return closed
        if moved := await self._movement(story, pull):
            return moved
        return await self._checks(story) if story.awaits_checks else None

    async def _movement(self, story: Story, pull: Pull) -> ev.HeadMoved | ev.BaseConflicted | None:
        is_in_doubt = pull.mergeable is False and story.conflict_sha is None
        if story.phase in ("needs-human", "blocked"):
            return None  # the next assignment will look
        if pull.head.sha == story.pushed_sha and not is_in_doubt:
            return None
        # The API can lag behind a push, so git has the last word.
        mirror = await self.mirrors.open(story.issue.repository, story.issue.clone_url)
        if (found := await mirror.head_of(story)) is None:
            return None
        head, base_tip = found
        if head.sha != story.pushed_sha:
            return ev.HeadMoved(head=head, previous_sha=story.pushed_sha)
        # Under way, a step's work is not thrown away for it: the step that marks it ready looks.
        if not story.steps and await mirror.objects.conflicts(head, base_tip):
            return ev.BaseConflicted(sha=head.sha, base_sha=base_tip)
        return None

    async def _checks(self, story: Story) -> ev.ChecksReported:
        checks = await read_checks(self._repository(story), story, self.secrets)
        return ev.ChecksReported(sha=story.revision.sha, checks=checks)

    def _repository(self, story: Story) -> Repository:
        return self.github.repository(story.issue.repository)


def _is_known(story: Story, news: ev.Input) -> bool:
    match news:
        case ev.ChecksReported(checks=checks):
            return story.round is not None and story.round.checks == checks
        case ev.Closed(what="issue"):
            return story.rest is not None
    return False
