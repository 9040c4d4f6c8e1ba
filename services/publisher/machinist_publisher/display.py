"""The label, the comment and the description: what is there is compared with what should be."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from machinist_events.bus import Bus
from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_events.story import Phase, Story
from machinist_github import state_comment
from machinist_github.errors import GitHubError
from machinist_github.session import GitHub
from machinist_publisher import comment
from machinist_publisher.labels import Labels
from machinist_publisher.pull import Pulls


@dataclass
class _Known:
    """What we last wrote to an issue that is being worked on, which saves reading it back."""

    phase: Phase | None = None
    comment_id: int | None = None


def _has_news_for_comment(story: Story) -> bool:
    """It comes when work starts. A push or a new pull request is told once it has happened."""
    is_publishing = any(s.kind in ("push", "open") and not s.fault for s in story.steps)
    return not is_publishing and (story.phase != "queued" or story.pushed_sha is not None)


class Display:
    def __init__(self, bus: Bus, github: GitHub, pulls: Callable[[str], Pulls]) -> None:
        self._bus = bus
        self._github = github
        self._pulls = pulls
        self._labels = cache(lambda name: Labels(github.repository(name)))
        self._known: dict[IssueRef, _Known] = {}

    async def show(self, issue: IssueRef, *, afresh: bool) -> str:
        """Write what differs, a resting label last, and return the milestone that now shows."""
        if afresh:
            self._known.pop(issue, None)
        story = await self._recall(issue)
        name, phase = story.issue.repository, story.phase
        labels, known = self._labels(name), self._known.pop(issue, _Known())  # a fault forgets it
        if not story.rest and known.phase != phase:
            await labels.show(issue.number, phase)
        if _has_news_for_comment(story):
            known.comment_id = await self._show_comment(story, known.comment_id)
        # The step wrote the description of a ready one, and now it is people's to edit.
        if afresh or phase != "ready-for-review":
            await self._show_description(issue)
        if story.rest:
            await labels.show(issue.number, phase)
        else:
            self._known[issue] = _Known(phase, known.comment_id)
        return Status.of(story).milestone

    async def _show_comment(self, story: Story, id: int | None) -> int:
        repository, number = self._github.repository(story.issue.repository), story.issue.number
        body = comment.body(story, await self._bus.log.read(story.issue.ref))
        if id is not None:
            try:
                await repository.edit_comment(id, body)
                return id
            except GitHubError as error:
                if error.status != 404:  # somebody deleted it
                    raise
        comments, login = await repository.comments(number), await self._github.login()
        found = state_comment.find_all(comments, login)
        if not found:
            return await repository.add_comment(number, body)
        ours, *copies = found
        for copy in copies:  # a write that was taken for lost has landed after all
            # Under a personal token the login is a person's too, and their own words must stay.
            if copy.body.startswith(state_comment.MARKER):
                await repository.delete_comment(copy.id)
        if ours.body != body:
            await repository.edit_comment(ours.id, body)
        return ours.id

    async def _show_description(self, issue: IssueRef) -> None:
        pulls = self._pulls(issue.repository)
        async with pulls.lock(issue.number):
            # An older story would undo the step that made it ready.
            story = await self._recall(issue)
            if story.pull is None or story.pull.closed:
                return
            pull = await pulls.repository.pull(story.pull.number)
            if pull.state != "open":
                return
            await pulls.describe(story, pull)
            is_ready = story.phase == "ready-for-review" and pull.head.sha == story.pushed_sha
            if is_ready and pull.draft:
                await pulls.repository.set_draft(pull, False)

    async def _recall(self, issue: IssueRef) -> Story:
        story = await self._bus.desk.recall("publisher", issue)
        assert story is not None, "an issue with a status has a story"
        return story
