"""Tells the real state machine one input at a time, and says how it came to break a promise."""

import random

from msgspec import Struct, field

from machinist_events import schema as ev
from machinist_orchestrator.core.admit import accepts
from machinist_orchestrator.core.decide import respond
from tests.model.assignments import beginnings
from tests.model.ledger import BrokenPromiseError, Ledger, promise
from tests.model.promises import check_commit, check_state
from tests.model.world import is_news, moves


class Node(Struct, gc=False):
    """One real state, and the real commits that led to it."""

    run: object = None
    ledger: Ledger = field(default_factory=Ledger)
    parent: Node | None = None
    commit: list = []
    rank: tuple = (0, 0)  # surprises, then inputs

    def path(self):
        return [*self.parent.path(), self.commit] if self.parent else []


class CounterexampleError(AssertionError):
    def __init__(self, broken, path):
        self.broken, self.path = str(broken), path
        lines = (
            f"{'      ' if n else f'{number:4}. '}{_told(event)}"
            for number, commit in enumerate(path, 1)
            for n, event in enumerate(commit)
        )
        super().__init__("\n".join([f"Broken: {broken}. The path:", *lines]))


def follow(node, price, event):
    """Where an input leads; None if it is rightly turned away."""
    commit = [event]
    try:
        is_due = node.run is None or is_news(node.ledger, event)
        promise(accepts(node.run, event) == is_due, "an input is logged only if it is news")
        if not is_due:
            return None
        commit, run = respond(node.run, event, 1000 * (node.ledger.commits + 1))
        ledger = node.ledger.after(commit)
        check_commit(node.run, commit, run, ledger)
    except Exception as error:
        raise CounterexampleError(_named(error), [*node.path(), commit]) from error
    return Node(run, ledger, node, commit, (node.rank[0] + price, node.rank[1] + 1))


def inspect(node):
    try:
        check_state(node.parent.run, node.commit, node.run, node.ledger)
    except Exception as error:
        raise CounterexampleError(_named(error), node.path()) from error


def wander(policies, seed, moves_max=100):
    """One seeded path with any number of surprises, on which no two states count as one."""
    chance = random.Random(seed)
    starts = [event for _, event in beginnings(chance.choice(policies))]
    node = follow(Node(), 0, chance.choice(starts) if seed % 2 else starts[0])
    for _ in range(moves_max):
        by_theme = {}
        for theme, _, event in moves(node.ledger, (), 2 if chance.random() < 0.3 else 0):
            by_theme.setdefault(theme, []).append(event)
        if child := follow(node, 0, chance.choice(chance.choice(list(by_theme.values())))):
            inspect(node := child)
    return node


def _named(error):
    return error if isinstance(error, BrokenPromiseError) else f"nothing raises ({error!r})"


def _told(event):
    name = event.__struct_config__.tag
    match event:
        case ev.Decided():
            subject = getattr(event, "step", None) or getattr(event, "timer", "")
            return f"{name} {subject}".strip() + f": {event.reason}"
        case ev.Assigned() | ev.Resumed():
            return f"{name} {_news_in(event)}"
    fields = [name for name in event.__struct_fields__ if name not in ev.Line.__struct_fields__]
    return " ".join([name, *(str(getattr(event, each)) for each in fields)])


def _news_in(event):
    defaults = type(event.policy)(environment=event.policy.environment, test=("t",))
    policy = {
        key: getattr(event.policy, key)
        for key in defaults.__struct_fields__
        if getattr(event.policy, key) != getattr(defaults, key)
    }
    fields = ("job", "issue", "base_sha", "found", "remarks", "bookmark", "rested")
    return " ".join([str(policy), *(str(v) for f in fields if (v := getattr(event, f, None)))])
