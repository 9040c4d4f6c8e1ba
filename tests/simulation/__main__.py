"""python -m tests.simulation [--runs N] [--seed S] [--trace]"""

import argparse
import gc
import sys
import time
from collections import Counter

from tests.simulation.chaos import RATES
from tests.simulation.world import simulate


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--runs", type=int, default=1000, help="how many seeds (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--trace", action="store_true", help="print every message and fault")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be 1 or more")
    gc.freeze()
    gc.set_threshold(100_000)  # a run's world is garbage all at once, at its end
    totals, failures = Counter(), 0
    for seed in range(arguments.seed, arguments.seed + arguments.runs):
        try:
            outcome = simulate(seed, trace=print if arguments.trace else None)
        except Exception as error:
            error.add_note(_failure(seed, "the simulation itself failed"))
            raise
        totals += outcome.tally
        if outcome.breaches:
            failures += 1
            print(_failure(seed, outcome.breaches[0]), flush=True)
    print(f"{arguments.runs:,} runs from seed {arguments.seed}: {failures:,} failed")
    _table("Faults", {kind: totals.pop(kind, 0) for kind in RATES})
    _table("Totals", dict(sorted(totals.items())))
    print(f"{time.process_time():.0f} CPU-seconds", file=sys.stderr)
    return 1 if failures else 0


def _failure(seed, why):
    return f"Seed {seed}: {why}\n  python -m tests.simulation --runs 1 --seed {seed} --trace"


def _table(title, counts):
    print(title, *(f"{count:>12,}  {name}" for name, count in counts.items()), sep="\n")


if __name__ == "__main__":
    sys.exit(main())
