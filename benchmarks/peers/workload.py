"""What every contender runs, and how it is timed: an issue that needs one repair."""

import asyncio
import gc
import json
import socket
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

PAYLOAD = "x" * 1024
_ROUND = [f"reviewer.{lens}" for lens in ("correctness", "security", "tests", "style")]
_ROUND += ["gate", "push"]
WAVES = [
    ["planner", "baseline"],
    ["implementer"],
    _ROUND,
    ["challenger", "open"],
    ["fixer"],
    _ROUND,
    ["scribe"],
    ["ready"],
]
STEPS = sum(map(len, WAVES))
SLOTS = 300  # steps that may run at once, where a contender has such a limit
WARM_UPS, IDLE, BURST, HISTORIES = 3, 30, 300, 100


async def measure(run_one: Callable[[int], Awaitable[None]]) -> dict[str, float]:
    """Runs are numbered from 1: the warm-ups, then one at a time, then all of a burst at once."""
    gc.set_threshold(50_000)  # as Machinist does, so that the peers have that too
    took_s = []
    for number in range(1, WARM_UPS + IDLE + 1):
        started = time.perf_counter()
        await run_one(number)
        took_s.append(time.perf_counter() - started)
    started = time.perf_counter()
    await asyncio.gather(*(run_one(WARM_UPS + IDLE + 1 + each) for each in range(BURST)))
    return {
        "idle_ms": statistics.median(took_s[WARM_UPS:]) * 1000,
        "runs_per_s": BURST / (time.perf_counter() - started),
    }


def report(figures: dict[str, float]) -> None:
    json.dump(figures, sys.stdout)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port: int) -> None:
    for _ in range(600):
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on 127.0.0.1:{port}")
