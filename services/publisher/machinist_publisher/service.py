"""The publisher, which alone writes to GitHub.

Pushing, opening and marking ready are steps with logged results. The label, the comment and the
description are level-triggered: at each milestone, what is there is compared with what should be.
"""

import asyncio
import logging
import math
from contextlib import suppress
from functools import cache

from machinist_events.board import Receipt
from machinist_events.bus import Bus
from machinist_events.clock import now_ms, steady_s
from machinist_events.faults import fault_of
from machinist_events.issue import IssueRef
from machinist_events.outages import OUTAGES
from machinist_events.status import Status
from machinist_events.steps import Result
from machinist_events.worker import Order
from machinist_git.mirror import Mirrors
from machinist_github.errors import GitHubError
from machinist_github.session import GitHub
from machinist_publisher import approval, steps
from machinist_publisher.display import Display
from machinist_publisher.doubts import Doubts
from machinist_publisher.pull import Pulls
from machinist_telemetry.context import Anchor, Scope
from machinist_telemetry.spans import span

_BACK_OFFS_S = (0.5, 1, 2, 4, 8, None)
_SWEEP_EVERY_S = 5
_GIVE_UP_FOR_S = 60
_ISSUES_AT_ONCE = 8
_logger = logging.getLogger(__name__)


class Publisher:
    def __init__(self, bus: Bus, github: GitHub, mirrors: Mirrors) -> None:
        self._bus = bus
        self._github = github
        self._mirrors = mirrors
        self._pulls = cache(lambda name: Pulls(github.repository(name)))
        self._display = Display(bus, github, self._pulls)
        self._doubts = Doubts(takes_over=bus.only is None)
        self._hands = asyncio.Semaphore(_ISSUES_AT_ONCE)
        self._given_up: dict[IssueRef, float] = {}
        self._outrun: dict[IssueRef, str] = {}  # the board's milestone, while we show a later one

    async def perform(self, order: Order) -> Result:
        issue = order.story.issue.ref
        pulls = self._pulls(issue.repository)
        with self._doubts.writing(issue):
            return await steps.perform(order, pulls, self._mirrors, self._bus.blobs)

    async def keep_showing(self) -> None:
        bus = self._bus
        busy: set[IssueRef] = set()
        unshown: dict[IssueRef, Status] = {}
        cursor = 0

        async def attend_to(issue: IssueRef) -> None:
            with suppress(*OUTAGES):
                async with self._hands:
                    await self.catch_up(issue)
                bus.announce(issue)  # not after an outage: our own hint would repeat it at once
            busy.discard(issue)

        async def look() -> None:
            nonlocal cursor
            changes, cursor = await bus.news(cursor)
            receipts = await bus.receipts.all(bus.only)
            for issue, status in (unshown | changes).items():
                if status and receipts.get(issue) != Receipt(status.milestone):
                    unshown[issue] = status
                else:
                    unshown.pop(issue, None)
                    self._outrun.pop(issue, None)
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
                    await bus.receipts.put(issue, await self._show(issue, status, last))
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
            return receipt is None or self._outrun.get(issue) != status.milestone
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

    async def _show(self, issue: IssueRef, status: Status, last: Receipt | None) -> Receipt:
        doubts, looked_ms = self._doubts, now_ms()
        if last is None and not (status.resting or status.earlier_jobs):
            doubts.note_first_showing(issue, status.since_ms)
        afresh = doubts.have_ended(issue, last, looked_ms)
        with doubts.writing(issue):
            shown = await self._display.show(issue, afresh=afresh)
        if shown != status.milestone:
            self._outrun[issue] = status.milestone
        return Receipt(shown, recheck_ms=doubts.recheck_ms(issue, last, looked_ms))
