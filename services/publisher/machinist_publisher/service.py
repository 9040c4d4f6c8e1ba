"""The publisher, which alone writes to GitHub.

Pushing, opening and marking ready are steps with logged results. The label, the comment and the
description are level-triggered: at each milestone, what is there is compared with what should be.
"""

import asyncio
import logging
import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from weakref import WeakValueDictionary

from machinist_events.board import Receipt
from machinist_events.bus import Bus
from machinist_events.clock import now_ms, steady_s
from machinist_events.faults import fault_of
from machinist_events.issue import IssueRef
from machinist_events.outages import OUTAGES
from machinist_events.status import Status
from machinist_events.steps import Gone, Opened, Readied, Result
from machinist_events.story import Phase, Story
from machinist_events.worker import Order
from machinist_git.mirror import Mirrors
from machinist_github import state_comment
from machinist_github.closure import closure_of
from machinist_github.errors import GitHubError
from machinist_github.session import GitHub
from machinist_publisher import approval, comment
from machinist_publisher.doubts import Doubts
from machinist_publisher.labels import Labels
from machinist_publisher.pull import Pulls
from machinist_publisher.push import movement, push
from machinist_telemetry.context import Anchor, Scope
from machinist_telemetry.spans import span

_BACK_OFFS_S = (0.5, 1, 2, 4, 8, None)
_SWEEP_EVERY_S = 5
_GIVE_UP_FOR_S = 60
_ISSUES_AT_ONCE = 8
_logger = logging.getLogger(__name__)


@dataclass
class _Known:
    """What we last wrote to an issue that is being worked on, which saves reading it back."""

    phase: Phase | None = None
    comment_id: int | None = None


def _has_news_for_comment(story: Story) -> bool:
    """It comes when work starts. A push or a new pull request is told once it has happened."""
    is_publishing = any(s.kind in ("push", "open") and not s.fault for s in story.steps)
    return not is_publishing and (story.phase != "queued" or story.pushed_sha is not None)


class Publisher:
    def __init__(self, bus: Bus, github: GitHub, mirrors: Mirrors) -> None:
        self._bus = bus
        self._github = github
        self._mirrors = mirrors
        self._labels = cache(lambda name: Labels(github.repository(name)))
        self._pulls = cache(lambda name: Pulls(github.repository(name)))
        self._describing = WeakValueDictionary[IssueRef, asyncio.Lock]()
        self._known: dict[IssueRef, _Known] = {}
        self._doubts = Doubts(takes_over=bus.only is None)
        self._hands = asyncio.Semaphore(_ISSUES_AT_ONCE)
        self._given_up: dict[IssueRef, float] = {}

    async def perform(self, order: Order) -> Result:
        with self._doubts.writing(order.story.issue.ref):
            return await self._perform(order)

    async def _perform(self, order: Order) -> Result:
        story, name = order.story, order.story.issue.repository
        repository = self._github.repository(name)
        async with self._pull_lock(story.issue.ref):
            closed, pull = await closure_of(repository, story)
            if closed:
                return Gone(closed.what, closed.merged_by)
            if order.step.kind == "open":
                pull = await self._pulls(name).open(story)
                return Opened(pull.for_the_log) if pull.state == "open" else Gone("pull request")
            mirror = await self._mirrors.for_story(story, self._bus.blobs)
            if order.step.kind == "push":
                return await push(mirror, story)
            assert pull is not None, "a round passes only once the pull request is open"
            await self._pulls(name).describe(story, pull)
            if moved := await movement(mirror, story):
                return moved
            if pull.draft:
                await repository.set_draft(pull, False)
            return Readied()

    async def keep_showing(self) -> None:
        bus = self._bus
        busy: set[IssueRef] = set()
        unshown: dict[IssueRef, Status] = {}
        cursor = 0

        async def attend_to(issue: IssueRef) -> None:
            with suppress(*OUTAGES):
                async with self._hands:
                    await self.catch_up(issue)
            busy.discard(issue)
            bus.announce(issue)

        async def look() -> None:
            nonlocal cursor
            changes, cursor = await bus.news(cursor)
            receipts = await bus.receipts.all(bus.only)
            for issue, status in (unshown | changes).items():
                if status and receipts.get(issue) != Receipt(status.milestone):
                    unshown[issue] = status
                else:
                    unshown.pop(issue, None)
            due = [i for i, status in unshown.items() if self._is_due(i, status, receipts.get(i))]
            due += [i for i in await bus.rulings.all(bus.only) if not self._has_given_up(i)]
            for issue in dict.fromkeys(due):
                if issue not in busy:
                    busy.add(issue)
                    tasks.create_task(attend_to(issue))

        async with asyncio.TaskGroup() as tasks:
            await bus.keep_up(look, _SWEEP_EVERY_S)

    async def catch_up(self, issue: IssueRef) -> None:
        """Make GitHub match the log. Or leave a receipt that says why it would not."""
        status = await self._bus.statuses.get(issue)
        with Scope("publisher", Anchor.of(status.run) if status else None), span("show"):
            await self._catch_up(issue, status)

    async def _catch_up(self, issue: IssueRef, status: Status | None) -> None:
        bus = self._bus
        for back_off_s in _BACK_OFFS_S:
            try:
                await self.answer_approval(issue)
                if status and (last := await bus.receipts.get(issue)) != Receipt(status.milestone):
                    if last is None and not (status.resting or status.earlier_jobs):
                        self._doubts.note_first_showing(issue, status.since_ms)
                    await bus.receipts.put(issue, await self._show_after(issue, last))
                self._given_up.pop(issue, None)
                return
            except OUTAGES:
                raise
            except Exception as error:
                _logger.warning("could not show %s on GitHub: %s", issue, fault := fault_of(error))
                if isinstance(error, GitHubError) and error.is_gone:
                    self._given_up[issue] = math.inf
                elif back_off_s is None or fault.kind == "permanent":
                    self._given_up[issue] = steady_s() + _GIVE_UP_FOR_S
                else:
                    await asyncio.sleep(back_off_s)
                    continue
                if status:
                    await bus.receipts.put(issue, Receipt(status.milestone, fault))
                return

    def _is_due(self, issue: IssueRef, status: Status, receipt: Receipt | None) -> bool:
        if receipt is None or receipt.milestone != status.milestone:
            return True
        if receipt.fault:
            return not self._has_given_up(issue)
        return 0 < receipt.recheck_ms <= now_ms()

    def _has_given_up(self, issue: IssueRef) -> bool:
        return steady_s() < self._given_up.get(issue, 0)

    async def answer_approval(self, issue: IssueRef) -> None:
        if ruling := await self._bus.rulings.get(issue):
            repository = self._github.repository(issue.repository)
            await approval.answer(repository, issue.number, ruling, await self._github.login())
            if await self._bus.rulings.get(issue) == ruling:
                await self._bus.rulings.forget(issue)

    async def _show_after(self, issue: IssueRef, last: Receipt | None) -> Receipt:
        doubts, looked_ms = self._doubts, now_ms()
        with doubts.writing(issue):
            shown = await self._show(issue, afresh=doubts.have_ended(issue, last, looked_ms))
        return Receipt(shown, recheck_ms=doubts.recheck_ms(issue, last, looked_ms))

    async def _show(self, issue: IssueRef, *, afresh: bool) -> str:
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
        async with self._pull_lock(issue):
            # An older story would undo the step that made it ready.
            story = await self._recall(issue)
            if story.pull and not story.pull.closed:
                name = story.issue.repository
                pull = await self._github.repository(name).pull(story.pull.number)
                if pull.state == "open":
                    await self._pulls(name).describe(story, pull)
                    is_ready = story.phase == "ready-for-review"
                    if is_ready and pull.draft and pull.head.sha == story.pushed_sha:
                        await self._github.repository(name).set_draft(pull, False)

    def _pull_lock(self, issue: IssueRef) -> asyncio.Lock:
        """Held while the pull request must stay as it was read."""
        return self._describing.setdefault(issue, asyncio.Lock())

    async def _recall(self, issue: IssueRef) -> Story:
        story = await self._bus.desk.recall("publisher", issue)
        assert story is not None, "an issue with a status has a story"
        return story
