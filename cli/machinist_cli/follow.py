"""Follows one issue through its log, whichever process is doing the work."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from machinist_events.board import Receipt
from machinist_events.bus import Activity, Bus
from machinist_events.faults import Fault, FaultError
from machinist_events.issue import IssueRef
from machinist_events.log import Position
from machinist_events.outages import OUTAGES
from machinist_events.schema import Event
from machinist_events.status import Status
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import Run

_LOOK_EVERY_S = 0.5
_OUTAGE_S_MAX = 60


class Audience(Protocol):
    def saw(self, event: Event, before: Run | None, after: Run | None) -> None: ...

    def heard(self, step: str, activity: str) -> None: ...


@dataclass
class Follower:
    bus: Bus
    issue: IssueRef
    run: Run | None = None
    position: Position = field(default_factory=Position)
    _audience: Audience | None = None
    _news: asyncio.Event = field(default_factory=asyncio.Event)

    async def catch_up(self) -> Run | None:
        page = await self.bus.log.read(self.issue, self.position)
        self.position = page.end
        for event in page.events:
            before, self.run = self.run, fold(self.run, [event])
            if self._audience:
                self._audience.saw(event, before, self.run)
        return self.run

    @asynccontextmanager
    async def live(self, audience: Audience | None = None) -> AsyncIterator[None]:
        """From here on, wake at each change and pass it on."""

        def hear(_: IssueRef, activity: Activity) -> None:
            if activity.step is None:
                self._news.set()
            elif audience and activity.text:
                audience.heard(activity.step, activity.text)

        self._audience = audience
        async with self.bus.listening(hear):
            yield

    async def until[T](self, condition: Callable[[], Awaitable[T | None]]) -> T:
        reached_at = time.monotonic()
        while True:
            self._news.clear()
            try:
                await self.catch_up()
                if found := await condition():
                    return found
                reached_at = time.monotonic()
            except OUTAGES as error:
                if time.monotonic() - reached_at > _OUTAGE_S_MAX:
                    raise FaultError(
                        f"NATS has not answered for {_OUTAGE_S_MAX} s",
                        "Check it and its disk, then run again.",
                        kind="transient",
                    ) from error
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _LOOK_EVERY_S)

    async def is_with_server(self) -> bool:
        """Whether a control plane that is alive has work left to do on the issue."""
        if not (self.run and self.run.job) or await self.final_receipt():
            return False
        return await self.bus.desk_of(None).is_attended(self.issue)

    async def is_shown(self) -> bool:
        """Whether the issue rests, and GitHub shows it."""
        receipt = await self.final_receipt()
        return receipt is not None and receipt.fault is None

    async def until_shown(self) -> Fault | None:
        """Wait until the issue rests and GitHub shows it; if GitHub would not, say why."""
        return (await self.until(self._lasting_receipt)).fault

    async def _lasting_receipt(self) -> Receipt | None:
        """A server looks again by itself. Under `run`, nobody would be left to."""
        receipt = await self.final_receipt()
        is_in_doubt = receipt and receipt.recheck_ms and self.run and not self.run.job
        return None if is_in_doubt else receipt

    async def final_receipt(self) -> Receipt | None:
        if not (self.run and self.run.rest):
            return None
        receipt = await self.bus.receipts.get(self.issue)
        return receipt if receipt and receipt.milestone == Status.of(self.run).milestone else None
