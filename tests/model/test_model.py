"""The state machine keeps its promises in every state within the bounds, and the check can fail."""

import subprocess
import sys
from typing import get_args

import pytest
from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.steps import DUTIES
from tests.model.diagram import PAGE, redrawn
from tests.model.mutants import mutants
from tests.model.mutation import EQUIVALENT
from tests.model.paths import CounterexampleError, wander
from tests.model.scopes import EVERY_POLICY, QUICK, QUICK_PATHS, Scope, policies
from tests.model.search import Search
from tests.model.shape import shape_of

FATAL = [
    "admit.accepts: drop and run.is_current(event.step, event.attempt)",
    "head._unverified: drop round=None",
    "pipeline._allowance: run.policy.strikes - 1 -> run.policy.strikes + 1",
    "pipeline._verification: if current.gate is None -> False",
    "pipeline._grounds: if (failed := current.failed_checks) -> False",
    "pipeline._publication: if not run.policy.push_starts_ci -> True",
    "decide._turn: if run.sealed -> True",
]


def test_every_input_is_tried_every_promise_holds_and_the_diagram_shows_what_was_seen():
    searches = [Search(scope).run() for scope in QUICK]
    results = {(kind, result) for kind, duty in DUTIES.items() for result in duty.results}
    inputs = {(None, kind) for kind in get_args(ev.Input.__value__)}
    assert set().union(*(each.inputs for each in searches)) == results | inputs
    assert all(each.twins_compared for each in searches)
    page, arrows = PAGE.read_text(), set().union(*(each.arrows for each in searches))
    assert page == redrawn(page, arrows), "Run: python -m tests.model --draw"


def test_the_promises_hold_on_long_paths_beyond_the_bounds():
    ends = [wander(EVERY_POLICY, seed) for seed in range(QUICK_PATHS)]
    assert max(end.run.repairs for end in ends) > 3


def test_a_reduction_that_hides_what_decides_is_found_out_and_the_path_is_told():
    def without_the_allowance(run, ledger):
        return shape_of(replace(run, repairs_max=run.repairs), replace(ledger, repairs_left=0))

    scope = Scope(("people",), 0, policies(strikes=(2,), ci=(False,), checks=(False,)), 1)
    with pytest.raises(CounterexampleError, match=r"act alike.*\n +1\. (issue|state)\."):
        Search(scope, without_the_allowance).run()


def test_the_exhaustive_check_alone_notices_a_wrong_state_machine():
    command = [sys.executable, "-m", "tests.model.mutation", *FATAL, "--by", "exhaustive check"]
    done = subprocess.run(command, cwd=PAGE.parents[1], capture_output=True, text=True)
    assert done.stdout.endswith(f": {len(FATAL)} killed by the exhaustive check\n"), done


def test_each_mutant_that_is_called_equivalent_still_exists():
    assert EQUIVALENT.keys() - {mutant.name for mutant in mutants()} == set()
