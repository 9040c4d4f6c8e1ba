"""Makes up for whatever a crash, or a restart of NATS, lost between the log and the queue."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from nats.js.errors import KeyNotFoundError

from machinist_events.bus import Bus
from machinist_events.clock import steady_s
from machinist_events.issue import IssueRef
from machinist_events.outages import OUTAGES
from machinist_events.storage import MARKS
from machinist_events.story import Step

SWEEP_EVERY_S = 5
_HELD_FOR_S = 3  # a worker says every second that it holds a step
_AGAIN_S = 0.5


class Sweep:
    def __init__(
        self, bus: Bus, look_after: Callable[[IssueRef, int], Awaitable[None]], lease_s: float
    ) -> None:
        self._bus = bus
        self._look_after = look_after
        self._lease_s = lease_s
        self._heard_at: dict[tuple[IssueRef, str], float] = {}  # oldest first
        # The workers of a `run` are its own, and start after it. A server's may be at work already.
        self._reconnects = 0 if bus.only else None

    def is_held(self, issue: IssueRef, step: Step) -> bool:
        """A lost queue forgets its leases, and its steps must still not be done twice."""
        return _is_recent(self._heard_at.get((issue, step.id), -_HELD_FOR_S))

    async def serve(self) -> None:
        while True:
            try:
                await self._provide()
                await self._hear_everyone()
                if self._bus.only:
                    await self._look_after(self._bus.only, 0)
                else:
                    await self._sweep_all()
                await asyncio.sleep(SWEEP_EVERY_S)
            except OUTAGES:
                await asyncio.sleep(_AGAIN_S)

    async def _provide(self) -> None:
        """The queue lives in memory, so a restart of NATS takes it away."""
        if self._bus.storage:
            await self._bus.storage.provide(self._bus.client)
        await self._bus.queue.provide(self._lease_s)

    async def _hear_everyone(self) -> None:
        while (reconnects := self._bus.client.stats["reconnects"]) != self._reconnects:
            self._reconnects = reconnects
            await asyncio.sleep(_HELD_FOR_S / 2)

    async def _sweep_all(self) -> None:
        """A status can lag behind its log, so the log's own news is swept too."""
        marks, swept_to = await self._bus.client.jetstream().key_value(MARKS), 0
        with suppress(KeyNotFoundError):
            swept_to = int((await marks.get("log")).value or 0)
        touched, end = await self._bus.log.touched_since(swept_to)
        for issue, stream_seq in (dict.fromkeys(await self._bus.unfinished(), 0) | touched).items():
            await self._hear_everyone()
            await self._look_after(issue, stream_seq)
        if touched:
            await marks.put("log", b"%d" % end)

    def hear(self, issue: IssueRef, step: str) -> None:
        heard_at = self._heard_at
        heard_at.pop((issue, step), None)
        heard_at[issue, step] = steady_s()
        while not _is_recent(heard_at[oldest := next(iter(heard_at))]):
            del heard_at[oldest]


def _is_recent(at: float) -> bool:
    return steady_s() - at < _HELD_FOR_S
