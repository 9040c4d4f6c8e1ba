"""Faults that are aimed at one moment, so that they keep their meaning when the seeds shift."""

import re

from machinist_events import chain
from tests.simulation.people import CANCEL


def script(*cues):
    """Each cue is a pattern and an action. They play once, in order, as the trace matches."""
    left = list(cues)

    def play(world, line):
        if left and re.search(left[0][0], line):
            left.pop(0)[1](world)

    play.left = left
    return play


def fault(kind):
    return lambda world: world.chaos.ordered.add(kind)


def close_the_pull_request(world):
    for pull in world.hub.pulls.values():
        pull["state"] = "closed"


def push_to_the_branch(world):
    for branch in world.hub.branches.keys() - {"main"}:
        world.hub.push(world.hub.commit(world.hub.branches[branch]), branch)


def cancel_and_assign_again(world):
    world.people[0].wish(CANCEL, "assign")


def repeat_the_first_input(world):
    person = world.people[0]
    person.wish(chain.DECODER.decode(world.record.logs[person.ref].splitlines()[0]))


def push_and_lose_the_answer(world):
    push_to_the_branch(world)
    fault("GitHub write's answer lost")(world)


CLOSED_UNHEARD = (
    (r"POST \S+/pulls", fault("GitHub write's answer lost")),
    (r"step.failed\(\d+-open", close_the_pull_request),
)
