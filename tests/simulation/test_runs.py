import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from tests.simulation.chaos import RATES
from tests.simulation.world import simulate


def test_every_promise_holds_under_every_kind_of_fault():
    outcomes = {seed: simulate(seed) for seed in range(50)}
    assert {seed: each.breaches for seed, each in outcomes.items() if each.breaches} == {}
    totals = sum((each.tally for each in outcomes.values()), Counter())
    assert {*RATES, "as one run", "as servers", "rest: ready"} - totals.keys() == set()


def test_a_seed_gives_the_same_trace_in_any_process_whatever_ran_before_it():
    printed = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seed", "1", "--runs", "4", "--trace"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        check=True,
        text=True,
    ).stdout
    traces = {seed: [] for seed in (4, 3, 2, 1)}
    for seed, lines in traces.items():
        simulate(seed, trace=lines.append)
    here = [line for seed in sorted(traces) for line in traces[seed]]
    assert printed.splitlines()[: len(here) + 1] == [*here, "4 runs from seed 1: 0 failed"]
    assert len({tuple(lines) for lines in traces.values()}) == 4
