"""Everything that is left to chance. One seed decides it all, and the faults run out."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from random import Random

# How likely each fault is at one effect that changes something.
RATES = frozendict(
    {
        "message lost": 0.01,
        "message late": 0.01,
        "message repeated": 0.01,
        "append's answer lost": 0.03,
        "append landed late": 0.03,
        "GitHub failed": 0.04,
        "GitHub write's answer lost": 0.06,
        "GitHub write landed late": 0.06,
        "step failed": 0.02,
        "crash": 0.008,
        "NATS restart": 0.002,
    }
)
IDLE = 0.1  # polls outnumber all else, and would use the faults up
_FAULTS_MAX = 12
_ANY = 0.1


class Chaos:
    def __init__(self, seed, loop, *, is_wild=True):
        self.random = random = Random(seed)
        self.loop = loop
        self.tally = Counter()
        self.breaches = []
        self.trace = None
        self.is_wild = is_wild
        self.ordered = set()  # kinds that strike at their next chance
        # Leaving some kinds out of each run lets the others come thick and fast.
        kinds = [kind for kind in RATES if is_wild and random.random() < 0.6]
        self._rates = {kind: RATES[kind] * random.choice((0.5, 1, 3)) for kind in kinds}
        self.faults_left = random.randint(1, _FAULTS_MAX) if kinds else 0
        self.last_fault_at = 0.0  # a late message counts until it lands

    def strikes(self, kind, weight=1):
        if kind in self.ordered:
            self.ordered.remove(kind)
        elif self.faults_left and self.random.random() < self._rates.get(kind, 0) * weight:
            self.faults_left -= 1
        else:
            return False
        self.tally[kind] += 1
        self.lasts(0)
        self.note("chaos", kind.upper())
        return True

    def lasts(self, duration_s):
        self.last_fault_at = max(self.last_fault_at, self.loop.now + duration_s)
        return duration_s

    def one_of(self, kinds, weight):
        """The one of these that strikes, if any. A single throw rules out all of them."""
        if self.faults_left and self.random.random() < _ANY * weight:
            return next((kind for kind in kinds if self.strikes(kind, 1 / _ANY)), None)
        return None

    def latency_s(self):
        """No two messages take equally long, so any two may change places."""
        return 0.0002 + self.random.random() * 0.002

    def lateness_s(self):
        """Most often within a request's time-out, but also beyond that and a leader's lease."""
        return self.lasts(self.random.uniform(0, self.random.choice((0.1, 1, 9))))

    def note(self, who, *what):
        if self.trace:
            self.trace(" ".join(map(str, (f"{self.loop.now:9.4f} {who:<14}", *what)))[:400])

    def expect(self, condition, breach):
        """It is noted and not raised, because the services would catch it."""
        if not condition:
            self.note("chaos", "BREACH", breach)
            self.breaches.append(breach)


@dataclass
class Process:
    """One life of a program. A dead one still unwinds, but can have no effect."""

    chaos: Chaos
    name: str
    task: asyncio.Task | None = None
    is_dead: bool = False

    def kill(self):
        self.is_dead = True
        if self.task:
            self.task.cancel()

    def before_effect(self, weight=1):
        self.may_crash(weight / 2)
        if self.is_dead:
            raise asyncio.CancelledError

    def may_crash(self, weight=0.5):
        if self.task and not self.is_dead and self.chaos.strikes("crash", weight):
            self.chaos.note(self.name, "is killed")
            self.kill()
