"""Follows the logs, and tells the collector of each event once, whichever replica appended it.

How far an issue has been told is marked in NATS after the collector has answered. So what a killed
process left untold, an assignment's root above all, is told by the next one. A kill between the
answer and the mark makes the next one send the very same spans again, which is the lesser harm.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched

from machinist_events.bus import Bus
from machinist_events.clock import now_ms
from machinist_events.issue import IssueRef
from machinist_events.log import DamagedLogError, Position
from machinist_events.storage import TELEMETRY
from machinist_events.streams import Stream
from machinist_orchestrator.telemetry.ledger import Entry, Ledger, Measurement
from machinist_telemetry.outlets import OUTLETS
from machinist_telemetry.spans import Span

_LOOK_EVERY_S = 1
_LAST_LOOK_S_MAX = 2
_ISSUES_AT_ONCE = 20
_HISTORY_MS = 3_600_000  # of an issue that was never told, such as when telemetry is first set up
_ALL = "all"
_logger = logging.getLogger(__name__)


@dataclass
class _Reader:
    ledger: Ledger = field(default_factory=Ledger)
    position: Position = field(default_factory=Position)


class Chronicle:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._marks = Stream(bus.client, f"KV_{TELEMETRY}")
        self._readers: dict[IssueRef, _Reader] = {}
        self._untold: list[Entry] = []
        self._unmarked: dict[str, int] = {}

    async def follow(self) -> None:
        """When cancelled, it first tells what is left, unless the collector takes too long."""
        stopping = asyncio.Event()
        looking = asyncio.create_task(self._look_until(stopping))
        try:
            await asyncio.shield(looking)
        finally:
            stopping.set()
            grace_s = OUTLETS.spans.grace_s if OUTLETS.spans else _LAST_LOOK_S_MAX
            with suppress(TimeoutError):
                await asyncio.wait_for(looking, grace_s)

    async def _look_until(self, stopping: asyncio.Event) -> None:
        while True:
            is_last = stopping.is_set()
            try:
                await self._look()
            except Exception as error:  # telemetry must never stop the work
                _logger.warning("telemetry could not read the log, and will try again: %r", error)
            if is_last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _LOOK_EVERY_S)

    async def _look(self) -> None:
        if self._bus.only:
            await self._read(self._bus.only)
            await self._tell()
        else:
            await self._look_at_all()

    async def _look_at_all(self) -> None:
        touched, end = await self._bus.log.touched_since(await self.mark(_ALL))
        for issues in batched(touched, _ISSUES_AT_ONCE, strict=False):
            for issue in issues:
                await self._read(issue)
            await self._tell()
            for issue in self._readers.keys() & issues:
                if not (run := self._readers[issue].ledger.run) or run.rest:
                    del self._readers[issue]
        if touched:
            await self._set_mark(_ALL, end)

    async def _read(self, issue: IssueRef) -> None:
        reader = self._readers.setdefault(issue, _Reader())
        try:
            page = await self._bus.log.read(issue, reader.position)
        except DamagedLogError:
            return  # the orchestrator sets it aside, and says so
        if not page.events:
            return
        told = await self.mark(issue.key)
        since_ms = 0 if told else now_ms() - _HISTORY_MS
        entries: list[Entry] = []
        for event in page.events:
            taken = reader.ledger.take(event)
            if event.seq > told and event.at_ms >= since_ms:
                entries += taken
        reader.position = page.end
        if (run := reader.ledger.run) and self._bus.owns(run.job):
            self._untold += entries
            self._unmarked[issue.key] = page.end.tip.seq
        else:  # should it become ours, its last holder may have left some of this untold
            del self._readers[issue]

    async def _tell(self) -> None:
        entries, self._untold = self._untold, []
        if OUTLETS.spans and (spans := [each for each in entries if isinstance(each, Span)]):
            await OUTLETS.spans.deliver(spans)
        for each in entries:
            if isinstance(each, Measurement):
                each.metric.record(each.value, each.attributes)
        await asyncio.gather(*(self._set_mark(*mark) for mark in self._unmarked.items()))
        self._unmarked.clear()

    async def mark(self, key: str) -> int:
        stored = await self._marks.last(_subject(key))
        return int(stored.data or 0) if stored else 0

    async def _set_mark(self, key: str, seq: int) -> None:
        await self._marks.js.publish(_subject(key), b"%d" % seq)


def _subject(key: str) -> str:
    return f"$KV.{TELEMETRY}.told.{key}"
