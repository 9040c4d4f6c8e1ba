"""The board, made again from the logs. The sweep then refills the queue and sets the timers."""

import asyncio
from itertools import batched

from machinist_events.bus import Bus
from machinist_events.issue import IssueRef
from machinist_events.log import DamagedLogError
from machinist_orchestrator.files import File

_AT_ONCE = 32  # each commit is a round trip, and these share their packets


async def rebuild(bus: Bus) -> tuple[int, list[DamagedLogError]]:
    """Returns how many issues have a status, and what is wrong with each log that gave none."""
    listed = set(await bus.statuses.all())  # first, or an issue that is new would seem a stray
    count, damaged = 0, []

    async def show(issue: IssueRef) -> None:
        nonlocal count
        file = File(bus, issue)
        try:
            await file.show(afresh=True)
        except DamagedLogError as error:
            damaged.append(error)
            listed.discard(issue)
        if file.run:
            count += 1
            listed.discard(issue)

    for some in batched((await bus.log.touched_since(0))[0], _AT_ONCE, strict=False):
        await asyncio.gather(*map(show, some))
    for stray in listed:
        await bus.statuses.forget(stray)
    return count, damaged
