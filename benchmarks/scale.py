"""1,000 issues in flight, for 10,000 in all; then commands on that home beside one of 100."""

import asyncio
import os
import sys
import time

import psutil

from benchmarks.instant import Driver, plant
from benchmarks.timing import MACHINIST, command, judge, side_by_side

IN_FLIGHT, ISSUES, FEW = 1_000, 10_000, 100
COMMANDS = ("status", "status --json", "status acme/shop#50", f"status job_{50:024x}")


async def soak(driver: Driver) -> bool:
    numbers, marks = iter(range(1, ISSUES + 1)), [(time.perf_counter(), 0.0)]
    orchestrator = psutil.Process(driver.orchestrator_pid)
    done = 0

    async def keep_one_in_flight() -> None:
        nonlocal done
        for number in numbers:
            await driver.run(number)
            if (done := done + 1) % IN_FLIGHT == 0:
                marks.append((time.perf_counter(), orchestrator.memory_info().rss / 2**20))
                each_ms = (marks[-1][0] - marks[-2][0]) / IN_FLIGHT * 1000
                print(f"{done:>6} done: {each_ms:5.1f} ms each, {marks[-1][1]:4.0f} MB", flush=True)

    await asyncio.gather(*(keep_one_in_flight() for _ in range(IN_FLIGHT)))
    statuses = (await driver.bus.statuses.all()).values()
    lost = ISSUES - sum(each.label == "machinist:ready-for-review" for each in statuses)
    # The first thousand fill the pipe, and the last drain it.
    early_s, late_s = marks[4][0] - marks[1][0], marks[9][0] - marks[6][0]
    return all(
        [
            judge("Issues lost", lost, 0),
            judge("Time per issue, late over early", late_s / early_s, 1.2),
            judge(
                "Orchestrator's memory, at the end over halfway", marks[10][1] / marks[5][1], 1.2
            ),
        ]
    )


def commands(many: Driver, few: Driver) -> bool:
    envs = [os.environ | {"MACHINIST_HOME": str(each.home.path)} for each in (many, few)]
    verdicts = []
    for words in COMMANDS:
        big_s, small_s = side_by_side(*(command(MACHINIST, *words.split(), env=e) for e in envs))
        detail = f"{big_s * 1000:.0f} ms and {small_s * 1000:.0f} ms"
        verdicts.append(
            judge(f"{words[:20]}: {ISSUES:,} issues over {FEW}", big_s / small_s, 2, detail)
        )
    return all(verdicts)


async def main() -> bool:
    async with plant(IN_FLIGHT) as many, plant(FEW) as few:
        await asyncio.gather(*map(few.run, range(1, FEW + 1)))
        return all([await soak(many), await asyncio.to_thread(commands, many, few)])


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
