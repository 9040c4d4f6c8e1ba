"""The publisher, which alone writes to GitHub.

Pushing, opening and marking ready are steps with logged results. The label, the comment and the
description are level-triggered: at each milestone, what is there is compared with what should be.
"""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from functools import cache

from machinist_events.board import Receipt
from machinist_events.bus import OUTAGES, Bus
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef, PullRequest
from machinist_events.status import Status
from machinist_events.steps import Gone, Opened, Readied, Result
from machinist_events.story import Story
from machinist_events.worker import Order
from machinist_git.mirror import Mirrors
from machinist_github import state_comment
from machinist_github.closure import closure_of
from machinist_github.session import GitHub
from machinist_publisher import comment
from machinist_publisher.labels import Labels
from machinist_publisher.pull import Pulls
from machinist_publisher.push import push, taken_over

_BACK_OFFS_S = (0.5, 1, 2, 4, 8, None)
_SWEEP_EVERY_S = 5
_GIVE_UP_FOR_S = 60
_logger = logging.getLogger(__name__)


class Publisher:
    def __init__(self, bus: Bus, github: GitHub, mirrors: Mirrors) -> None:
        self._bus = bus
        self._github = github
        self._mirrors = mirrors
        self._labels = cache(lambda name: Labels(github.repository(name)))
        self._pulls = cache(lambda name: Pulls(github.repository(name)))
        self._describing: dict[IssueRef, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._given_up: dict[IssueRef, float] = {}

    async def perform(self, order: Order) -> Result:
        story, name = order.story, order.story.issue.repository
        repository = self._github.repository(name)
        closed, pull = await closure_of(repository, story)
        if closed:
            return Gone(closed.what)
        if order.step.kind == "open":
            pull = await self._pulls(name).open(story)
            return Opened(PullRequest(pull.number, pull.html_url))
        mirror = await self._mirrors.for_story(story, self._bus.blobs)
        if order.step.kind == "push":
            return await push(mirror, story)
        assert pull is not None, "a round passes only once the pull request is open"
        async with self._describing[story.issue.ref]:
            await self._pulls(name).describe(story, pull)
            branch = story.issue.branch
            if (await mirror.tips(branch)).get(branch) != story.revision.sha:
                return await taken_over(mirror, story)
            if pull.draft:
                await repository.set_draft(pull, False)
        return Readied()

    async def try_again(self, issue: IssueRef) -> None:
        """Forget that GitHub once refused, so that nobody takes it for today's answer."""
        if (receipt := await self._bus.receipts.get(issue)) and receipt.fault:
            await self._bus.receipts.forget(issue)

    async def keep_showing(self) -> None:
        news = asyncio.Event()
        async with self._bus.listening(lambda _, activity: None if activity.step else news.set()):
            while True:
                news.clear()
                with suppress(*OUTAGES):
                    for issue in await self._bus.issues():
                        await self._catch_up(issue)
                    await asyncio.wait_for(news.wait(), _SWEEP_EVERY_S)

    async def _catch_up(self, issue: IssueRef) -> None:
        status, receipt = await self._bus.statuses.get(issue), await self._bus.receipts.get(issue)
        if status is None or receipt == Receipt(status.milestone):
            return
        refused = receipt is not None and receipt.milestone == status.milestone
        if refused and time.monotonic() < self._given_up.get(issue, 0):
            return
        for back_off_s in _BACK_OFFS_S:
            try:
                receipt = Receipt(await self._show(issue))
                break
            except FaultError as error:
                _logger.warning("could not show %s on GitHub: %s", issue, error)
                if back_off_s is None or error.fault.kind == "permanent":
                    receipt = Receipt(status.milestone, error.fault)
                    self._given_up[issue] = time.monotonic() + _GIVE_UP_FOR_S
                    break
                await asyncio.sleep(back_off_s)
        assert receipt is not None
        await self._bus.receipts.put(issue, receipt)
        self._bus.announce(issue)

    async def _show(self, issue: IssueRef) -> str:
        """Write what differs, a resting label last, and return the milestone that now shows."""
        story = await self._recall(issue)
        labels = self._labels(story.issue.repository)
        if not story.rest:
            await labels.show(issue.number, story.phase)
        await self._show_comment(story)
        await self._show_description(issue)
        if story.rest:
            await labels.show(issue.number, story.phase)
        return Status.of(story).milestone

    async def _show_comment(self, story: Story) -> None:
        repository, number = self._github.repository(story.issue.repository), story.issue.number
        body = comment.body(story, await self._bus.log.read(story.issue.ref))
        ours = state_comment.find(await repository.comments(number), await self._github.login())
        if ours is None:
            await repository.add_comment(number, body)
        elif ours.body != body:
            await repository.edit_comment(ours.id, body)

    async def _show_description(self, issue: IssueRef) -> None:
        async with self._describing[issue]:
            story = await self._recall(
                issue
            )  # an older story would undo the step that made it ready
            if story.pull and not story.pull.closed:
                name = story.issue.repository
                pull = await self._github.repository(name).pull(story.pull.number)
                if pull.state == "open":
                    await self._pulls(name).describe(story, pull)

    async def _recall(self, issue: IssueRef) -> Story:
        story = await self._bus.desk.recall("publisher", issue)
        assert story is not None, "an issue with a status has a story"
        return story
