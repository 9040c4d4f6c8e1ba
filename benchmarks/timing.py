"""Timing commands, and printing figures beside their targets."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

MACHINIST = Path(sys.executable).with_name("machinist")


def side_by_side(*calls: Callable[[], object], times: int = 7) -> list[float]:
    """The median seconds of each. They take turns, so that a busy moment is shared."""
    took_s: list[list[float]] = [[] for _ in calls]
    for _ in range(times + 1):
        for call, each in zip(calls, took_s, strict=True):
            started = time.perf_counter()
            call()
            each.append(time.perf_counter() - started)
    return [median(each[1:]) for each in took_s]


def command(*words: object, env: dict[str, str] | None = None) -> Callable[[], object]:
    argv: Sequence[str] = [*map(str, words)]
    return lambda: subprocess.run(argv, env=env, check=True, capture_output=True)


def judge(what: str, figure: float, at_most: float, detail: str = "") -> bool:
    is_met = figure <= at_most
    verdict = "met" if is_met else "MISSED"
    print(f"{what:<52}{figure:7.2f}  at most {at_most:<4g} {verdict:<7}{detail}", flush=True)
    return is_met
