"""Visits every state within a scope, those with the fewest surprises first, then the nearest."""

import heapq
import random
from collections import Counter, defaultdict

from machinist_events import schema as ev
from tests.model.assignments import beginnings
from tests.model.paths import CounterexampleError, Node, follow, inspect
from tests.model.shape import gist_of, shape_of
from tests.model.world import moves

_STATES_MAX = 1_000_000


class Search:
    def __init__(self, scope, shape_of=shape_of):
        self.scope, self._shape_of = scope, shape_of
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
        root = Node()
        for policy in self.scope.policies:
            for price, event in beginnings(policy):
                if price <= self.scope.surprises:
                    self._reach(follow(root, price, event))
        while self._queue:
            rank, id = heapq.heappop(self._queue)
            if rank == self._nodes[id].rank:
                self._expand(id)
        self._compare_twins()
        self._check_progress()
        return self

    def _successors(self, node, surprises):
        for theme, price, event in moves(node.ledger, self.scope.free, surprises):
            if child := follow(node, price, event):
                yield theme, child

    def _expand(self, id):
        node, future = self._nodes[id], set()
        inspect(node)
        for theme, child in self._successors(node, self.scope.surprises - node.rank[0]):
            target = self._reach(child)
            future.add(_step(theme, child, target))
            if theme == "usual":
                self._sources[target].append(id)
        if id % self.scope.twin_every == 0:
            self._futures[id] = future

    def _reach(self, node):
        self._note(node)
        id = self._ids.setdefault(self._shape_of(node.run, node.ledger), len(self._nodes))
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
        """Two states of one shape must answer each move alike, and go on to the same shapes."""
        for id, twin in self._twins.items():
            node = self._nodes[id]
            future = {
                _step(theme, child, self._ids.get(self._shape_of(child.run, child.ledger)))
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
