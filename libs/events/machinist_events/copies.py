"""A process's own copy of a bucket. After the first reading, only news is fetched."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from machinist_events.clock import steady_s
from machinist_events.issue import IssueRef
from machinist_events.streams import Stream

_IDENTIFY_EVERY_S = 2  # an operator may delete the bucket, and rebuild it


class Copy[T]:
    """It holds only the values that it `keeps`, so the others cost it no memory."""

    def __init__(
        self, stream: Stream, decode: Callable[[bytes], T | None], keeps: Callable[[T], bool]
    ) -> None:
        self.values: dict[IssueRef, T] = {}
        self.identity = ""
        self.revision = 0
        # Each is told of every change, kept or not, while `values` still has what it replaces.
        self.observers: list[Callable[[IssueRef, T | None], None]] = []
        self._stream, self._decode, self._keeps = stream, decode, keeps
        self._identified_at = -math.inf
        self._reading = asyncio.Lock()

    async def catch_up(self) -> None:
        async with self._reading:
            if steady_s() - self._identified_at > _IDENTIFY_EVERY_S:
                await self._start_over_if_remade()
            async for stored in self._stream.since(self.revision):
                with suppress(ValueError):  # not every subject that NATS takes is an issue's
                    issue = IssueRef.from_key(stored.subject.split(".", 2)[2])
                    self._note(issue, self._decode(stored.data))
                self.revision = stored.seq

    async def _start_over_if_remade(self) -> None:
        if (identity := await self._stream.identity()) != self.identity:
            for issue in list(self.values):
                self._note(issue, None)
            self.identity, self.revision = identity, 0
        self._identified_at = steady_s()

    def _note(self, issue: IssueRef, value: T | None) -> None:
        for observe in self.observers:
            observe(issue, value)
        self.values.pop(issue, None)
        if value and self._keeps(value):
            self.values[issue] = value
