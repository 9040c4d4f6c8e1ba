"""Polls many things, each at its own pace, so that one that fails holds up no other."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

from machinist_events.faults import FaultError
from machinist_events.outages import OUTAGES

_WAIT_S_MAX = 300
_TICK_S = 0.25
_logger = logging.getLogger(__name__)


async def tolerating[T](what: object, work: Awaitable[T]) -> T | None:
    """None if the work failed. A later poll makes up for it, and no one issue ends the service."""
    try:
        return await work
    except (FaultError, *OUTAGES) as error:
        _logger.warning("could not look at %s: %s", what, error if str(error) else repr(error))
    except Exception as error:
        _logger.exception("%s: unexpected %r", what, error)
    return None


@dataclass
class Turns[K]:
    """When each thing is next due. The wait doubles for as long as looking does no good."""

    every_s: float
    wait_s_max: float = _WAIT_S_MAX
    _due_at: dict[K, float] = field(default_factory=dict)
    _waits_s: dict[K, float] = field(default_factory=dict)

    def take(self, key: K) -> bool:
        if (now := time.monotonic()) < self._due_at.get(key, 0):
            return False
        wait_s = self._waits_s.get(key, self.every_s)
        self._due_at[key] = now + wait_s
        self._waits_s[key] = max(self.every_s, min(wait_s * 2, self.wait_s_max))
        return True

    def begin_later(self, keys: Collection[K]) -> None:
        """Those that have had no turn yet get their first after one wait."""
        for key in keys:
            self._due_at.setdefault(key, time.monotonic() + self.every_s)

    def did_good(self, key: K) -> None:
        if (wait_s := self._waits_s.pop(key, None)) and wait_s > self.every_s * 2:
            self._due_at[key] = time.monotonic() + self.every_s

    def keep_only(self, keys: Collection[K]) -> None:
        for gone in self._due_at.keys() - keys:
            del self._due_at[gone]
            self._waits_s.pop(gone, None)


async def rota[K](
    subjects: Callable[[], Awaitable[Collection[K]]],
    poll: Callable[[K], Awaitable[object]],
    every_s: float,
    at_once: int,
    wait_s_max: float = _WAIT_S_MAX,
    *,
    newcomers_wait: bool = False,
) -> None:
    """A poll that fails, or returns nothing, is followed by a longer wait.

    `newcomers_wait` where whatever adds a subject has only just looked at it.
    """
    has_begun = False
    turns, busy, hands = Turns[K](every_s, wait_s_max), set[K](), asyncio.Semaphore(at_once)

    async def attend_to(key: K) -> None:
        async with hands:
            if await tolerating(key, poll(key)):
                turns.did_good(key)
        busy.discard(key)

    async with asyncio.TaskGroup() as tasks:
        while True:
            if (keys := await tolerating("polling", subjects())) is not None:
                turns.keep_only(keys)
                if newcomers_wait and has_begun:
                    turns.begin_later(keys)
                has_begun = True
                for key in keys:
                    if key not in busy and turns.take(key):
                        busy.add(key)
                        tasks.create_task(attend_to(key))
            await asyncio.sleep(_TICK_S)
