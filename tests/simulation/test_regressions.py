"""Each fault that the simulation has found, aimed again: under `run`, and on servers."""

import pytest

from tests.simulation import scripts
from tests.simulation.scripts import fault, script
from tests.simulation.world import simulate

pytestmark = pytest.mark.parametrize("shape", ["as one run", "as servers"])

_SEEDS = {"as one run": 3, "as servers": 2}


def play(shape, *cues):
    outcome = simulate(_SEEDS[shape], script=(played := script(*cues)))
    assert (outcome.breaches, played.left, outcome.tally[shape]) == ([], [], 1)
    return outcome.tally


def test_a_rest_is_shown_though_the_answer_to_its_append_was_lost(shape):
    tally = play(shape, (r"issue.rested\(ready", fault("append's answer lost")))
    assert tally["append's answer lost"] == tally["rest: ready"] == 1


def test_a_pull_request_that_was_opened_unheard_and_then_closed_is_not_opened_again(shape):
    assert play(shape, *scripts.CLOSED_UNHEARD)["rest: closed"] == 1


def test_nor_is_it_if_somebody_had_pushed_to_its_branch(shape):
    pushed = (r"POST \S+/pulls", scripts.push_and_lose_the_answer)
    assert play(shape, pushed, scripts.CLOSED_UNHEARD[1])["rest: closed"] == 1


@pytest.mark.parametrize(
    "write",
    [
        r"POST \S+/comments",
        r"PATCH \S+/comments",
        r"POST \S+/issues/1/labels",
    ],
)
def test_a_write_that_lands_after_the_last_one_is_put_right(shape, write):
    tally = play(shape, (write, fault("GitHub write landed late")))
    assert tally["GitHub write landed late"] == tally["rest: ready"] == 1


def test_a_ready_pull_request_that_a_late_write_turns_into_a_draft_is_made_ready_again(shape):
    tally = play(
        shape,
        (r"issue.rested\(ready", scripts.push_to_the_branch),
        (r"'draft': True", fault("GitHub write landed late")),
    )
    assert tally["GitHub write landed late"] == tally["rest: ready"] == 1


def test_a_late_copy_of_an_earlier_assignment_starts_nothing(shape):
    tally = play(
        shape,
        (r"slot.granted", scripts.cancel_and_assign_again),
        (r"issue.rested\(ready", scripts.repeat_the_first_input),
    )
    assert tally["rest: ready"] == 1
