"""Visits every state within a scope, those with the fewest surprises first, then the nearest."""

import heapq
import random
from collections import Counter, defaultdict

from msgspec import Struct

from machinist_events import schema as ev
from machinist_orchestrator.core.admit import accepts
from machinist_orchestrator.core.decide import respond
from tests.model.assignments import beginnings
from tests.model.ledger import BrokenPromiseError, Ledger, promise
from tests.model.promises import check_commit, check_state
from tests.model.shape import gist_of, shape_of
from tests.model.world import is_news, moves

_STATES_MAX = 1_000_000


class Node(Struct, gc=False):
    """One real state, and the real commits that led to it."""

    run: object = None
    ledger: Ledger | None = None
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
        super().__init__("\n".join([f"Broken: {broken}. The shortest path:", *lines]))


class Search:
    def __init__(self, scope):
        self.scope = scope
        self.transitions = self.twins_compared = 0
        self.arrows = set()  # (phase, what happened, phase)
        self.inputs = set()  # (kind of step or None, type of the result or the input)
        self._ids = {}  # by shape
        self._nodes = []
        self._twins = {}  # for a state's id, another real state of the same shape
        self._futures = {}
        self._sources = defaultdict(list)  # the states that a usual move leads here from
        self._queue = []
        self._chance = random.Random(0)

    @property
    def states(self):
        return len(self._nodes)

    def run(self):
        root = Node(ledger=Ledger())
        for policy in self.scope.policies:
            for price, event in beginnings(policy):
                if price <= self.scope.surprises:
                    self._reach(self._follow(root, price, event))
        while self._queue:
            rank, id = heapq.heappop(self._queue)
            if rank == self._nodes[id].rank:
                self._expand(id)
        self._compare_twins()
        self._check_progress()
        return self

    def _follow(self, node, price, event):
        commit = [event]
        try:
            is_due = node.run is None or is_news(node.ledger, event)
            promise(accepts(node.run, event) == is_due, "an input is logged if it is news, only")
            if not is_due:
                return None
            commit, run = respond(node.run, event, 1000 * (node.ledger.commits + 1))
            ledger = node.ledger.after(commit)
            check_commit(node.run, commit, run, ledger)
        except Exception as error:
            raise CounterexampleError(_named(error), [*node.path(), commit]) from error
        return Node(run, ledger, node, commit, (node.rank[0] + price, node.rank[1] + 1))

    def _successors(self, node, surprises):
        for theme, price, event in moves(node.ledger, self.scope.free, surprises):
            if child := self._follow(node, price, event):
                yield theme, child

    def _expand(self, id):
        node, future = self._nodes[id], set()
        try:
            check_state(node.parent.run, node.commit, node.run, node.ledger)
        except Exception as error:
            raise CounterexampleError(_named(error), node.path()) from error
        for theme, child in self._successors(node, self.scope.surprises - node.rank[0]):
            target = self._reach(child)
            future.add(_step(theme, child, target))
            if theme == "usual":
                self._sources[target].append(id)
        if id % self.scope.twin_every == 0:
            self._futures[id] = future

    def _reach(self, node):
        self._note(node)
        id = self._ids.setdefault(shape_of(node.run, node.ledger), len(self._nodes))
        if id == len(self._nodes):
            assert id < _STATES_MAX, "the states do not end"
            self._nodes.append(node)
        elif node.rank < self._nodes[id].rank:
            self._nodes[id] = node
        else:
            is_other = id % self.scope.twin_every == 0 and node.run != self._nodes[id].run
            if is_other and (id not in self._twins or self._chance.random() < 0.5):
                self._twins[id] = node
            return id
        heapq.heappush(self._queue, (node.rank, id))
        return id

    def _note(self, node):
        self.transitions += 1
        told, before = node.commit[0], node.parent.run
        if isinstance(told, ev.StepSucceeded):
            self.inputs.add((node.parent.ledger.tasks[told.step].kind, type(told.result)))
        self.inputs.add((None, type(told)))
        source, target = before and before.phase, node.run.phase
        if source != target:
            self.arrows.add((source, _cause(node), target))

    def _compare_twins(self):
        """Two states of one shape must answer the same moves alike, and go on to the same shapes."""
        for id, twin in self._twins.items():
            node = self._nodes[id]
            future = {
                _step(theme, child, self._ids.get(shape_of(child.run, child.ledger)))
                for theme, child in self._successors(twin, self.scope.surprises - node.rank[0])
            }
            if future != self._futures[id]:
                other = CounterexampleError("the other of the two", node.path())
                raise CounterexampleError("states of one shape act alike", twin.path()) from other
            self.twins_compared += 1

    def _check_progress(self):
        """Cancelling would always lead to rest, so only the usual moves count here."""
        pending = [id for id, n in enumerate(self._nodes) if n.ledger.rest == "ready-for-review"]
        hopeful = set(pending)
        while pending:
            found = set(self._sources[pending.pop()]) - hopeful
            hopeful |= found
            pending += found
        if stuck := [node for id, node in enumerate(self._nodes) if id not in hopeful]:
            nearest = min(stuck, key=lambda node: node.rank)
            raise CounterexampleError("every state can come to rest as ready", nearest.path())


def _step(theme, child, target):
    gist = Counter(map(gist_of, child.commit[1:]))
    return theme, type(child.commit[0]), frozenset(gist.items()), target


def _cause(node):
    told = node.commit[0]
    if node.run.rest:
        return node.run.rest.cause
    if any(isinstance(event, ev.RoundStruck) for event in node.commit):
        return "strike"
    if isinstance(told, ev.StepSucceeded):
        return told.result.__struct_config__.tag
    return told.__struct_config__.tag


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
    fields = [field for field in event.__struct_fields__ if field not in ev.Line.__struct_fields__]
    return " ".join([name, *(str(getattr(event, field)) for field in fields)])


def _news_in(event):
    defaults = type(event.policy)(environment=event.policy.environment, test=("t",))
    policy = {
        field: getattr(event.policy, field)
        for field in defaults.__struct_fields__
        if getattr(event.policy, field) != getattr(defaults, field)
    }
    fields = ("job", "found", "remarks", "bookmark", "rested")
    return " ".join([str(policy), *(str(v) for f in fields if (v := getattr(event, f, None)))])
