"""Statuses that lag behind their logs. No step waits for one, and the sweep mends a miss.

They are written one at a time. So when commits come faster than that, an issue's are shown together
and leave the disk to the log.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from machinist_events.issue import IssueRef
from machinist_events.log import DamagedLogError
from machinist_events.outages import OUTAGES

_GATHER_S = 0.05  # the steps of a wave often end together


class Arrears:
    def __init__(self, show: Callable[[IssueRef], Awaitable[None]]) -> None:
        self._show = show
        self._issues: dict[IssueRef, None] = {}  # oldest first
        self._has_any = asyncio.Event()

    def add(self, issue: IssueRef) -> None:
        self._issues[issue] = None
        self._has_any.set()

    async def serve(self) -> None:
        while await self._has_any.wait():
            await asyncio.sleep(_GATHER_S)
            self._has_any.clear()
            for issue in list(self._issues):
                del self._issues[issue]
                with suppress(DamagedLogError, *OUTAGES):
                    await self._show(issue)
