"""The real orchestrator, log and queue, with steps that take no time."""

import asyncio
import time
from collections import Counter

from benchmarks.instant import plant
from benchmarks.peers import workload
from machinist_events.schema import StepRequested
from machinist_orchestrator.audit.export import entries_of
from machinist_orchestrator.audit.verify import verify


async def bench() -> dict[str, float]:
    async with plant(slots=workload.BURST) as driver:
        figures = await workload.measure(driver.run)
        pages = [await driver.log(number + 1) for number in range(workload.HISTORIES)]
    for page in pages:
        asked = Counter(each.kind for each in page.events if isinstance(each, StepRequested))
        assert asked == Counter(name for wave in workload.WAVES for name in wave)
    verify(entries_of(pages[0].stored))  # a warm-up, for what is imported on first use
    started = time.perf_counter()
    for page in pages:
        verify(entries_of(page.stored))
    return figures | {"replays_per_s": len(pages) / (time.perf_counter() - started)}


if __name__ == "__main__":
    workload.report(asyncio.run(bench()))
