"""Where the services get the time from, so that a simulation can supply its own."""

import asyncio
import time
from collections.abc import Callable
from contextvars import ContextVar

WALL_CLOCK_NS: ContextVar[Callable[[], int]] = ContextVar("wall clock", default=time.time_ns)


def now_ms() -> int:
    return WALL_CLOCK_NS.get()() // 1_000_000


def steady_s() -> float:
    """For measuring waits: it never jumps, and it is the clock that `asyncio.sleep` goes by."""
    return asyncio.get_running_loop().time()
