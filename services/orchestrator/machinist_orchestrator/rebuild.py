"""The board, made again from the logs. The sweep then refills the queue and sets the timers."""

from machinist_events.bus import Bus
from machinist_events.log import DamagedLogError
from machinist_orchestrator.files import File


async def rebuild(bus: Bus) -> tuple[int, list[DamagedLogError]]:
    """Returns how many issues have a status, and what is wrong with each log that gave none."""
    listed = set(await bus.statuses.all())  # first, or an issue that is new would seem a stray
    count, damaged = 0, []
    for issue in (await bus.log.touched_since(0))[0]:
        file = File(bus, issue)
        try:
            await file.show(afresh=True)
        except DamagedLogError as error:
            damaged.append(error)
            listed.discard(issue)
        if file.run:
            count += 1
            listed.discard(issue)
    for stray in listed:
        await bus.statuses.forget(stray)
    return count, damaged
