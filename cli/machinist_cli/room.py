"""No step is done on a full disk, which would cost it an attempt or fail sound code."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from machinist_cli.embedded.keeper import LOOK_EVERY_S, has_room
from machinist_events import full_disk
from machinist_events.clock import steady_s
from machinist_events.faults import FaultError
from machinist_events.steps import Result, Tested
from machinist_events.worker import Order

_REPEATS_MAX = 3


async def with_room(
    home: Path, perform: Callable[[Order], Awaitable[Result]], order: Order
) -> Result:
    """A step that went badly while the disk filled up is done again, unless it keeps filling it."""
    for _ in range(_REPEATS_MAX):
        started_at = await _until_room(home)
        try:
            result = await perform(order)
        except Exception:
            if _had_room(home, started_at):
                raise
        else:
            is_red = isinstance(result, Tested) and (result.findings or not result.trial.passed)
            if not is_red or _had_room(home, started_at):
                return result
    raise FaultError("The disk filled up each time that the step ran", "Give it more room.")


async def _until_room(home: Path) -> float:
    while not has_room(home):
        full_disk.complain()
        await asyncio.sleep(LOOK_EVERY_S)
    return steady_s()


def _had_room(home: Path, since: float) -> bool:
    return has_room(home) and not full_disk.was_met_since(since)
