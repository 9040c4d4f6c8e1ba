"""A pause that only ever grows, and that every process on one NATS keeps together.

Each process holds a copy of the time at which it ends, so waiting asks NATS nothing. A process that
is cut off from NATS still keeps the pauses that it meets itself.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from nats.aio.msg import Msg
from nats.js.errors import KeyNotFoundError
from nats.js.kv import KeyValue

from machinist_events.bus import Bus
from machinist_events.outages import OUTAGES, leaving
from machinist_events.storage import PAUSES

PAUSE_S_MAX = 3700


class Pause:
    def __init__(self, on_start: Callable[[float], None]) -> None:
        self._on_start = on_start  # is given the length in seconds
        self._until = 0.0  # by the wall clock, the only one that machines and restarts share
        self._shelf: tuple[KeyValue, str] | None = None

    async def wait(self) -> None:
        while (left_s := self._until - time.time()) > 0:
            await asyncio.sleep(left_s)

    async def hold(self, pause_s: float) -> None:
        if self._extend(time.time() + pause_s):
            await self._store()

    @asynccontextmanager
    async def shared(self, bus: Bus, name: str) -> AsyncIterator[None]:
        """Be one pause with all others of this name. Only the name's hash reaches NATS."""
        bucket = await bus.client.jetstream().key_value(PAUSES)
        key = hashlib.sha256(name.encode()).hexdigest()
        self._shelf = bucket, key
        # Unlike a watcher, a plain subscription works again the moment that NATS is back.
        subscription = await bus.client.subscribe(f"$KV.{PAUSES}.{key}", cb=self._hear)
        async with leaving(subscription):
            with suppress(KeyNotFoundError):
                self._extend(float((await bucket.get(key)).value or 0))
            yield

    async def _hear(self, message: Msg) -> None:
        until = float(message.data or 0)
        self._extend(until)
        if until < self._until:
            await self._store()  # two were stored at once, and the shorter came last

    def _extend(self, until: float) -> bool:
        if until <= self._until:
            return False
        if self._until <= (now := time.time()) < until:
            self._on_start(until - now)
        self._until = until
        return True

    async def _store(self) -> None:
        if self._shelf:
            bucket, key = self._shelf
            with suppress(*OUTAGES):
                await bucket.put(key, repr(self._until).encode())
