"""Takes many issues to rest on one home, while its processes are being killed."""

import random
import time
from collections import Counter
from threading import Event

from tests.crashes import work
from tests.crashes.fleet import VICTIMS, Fleet
from tests.crashes.judge import Judge
from tests.crashes.killer import Killer
from tests.crashes.trials import Commanded, Labelled

IN_FLIGHT = 20
COMMAND_EVERY = 5  # one run in so many is a `machinist run`
STALL_S = 600  # with no run ending for so long, those that are left count as lost
TICK_S = 0.05


class Campaign:
    def __init__(self, scene, runs, seed, gap_s=3, stall_s=STALL_S, report=lambda _: None):
        work.furnish(scene, f"[server]\nmax_concurrent_jobs = {IN_FLIGHT}")
        self.breaches, self.totals = [], Counter()
        self._scene, self._runs, self._stall_s, self._report = scene, runs, stall_s, report
        self._chance = random.Random(seed)
        self._judge, self._fleet = Judge(scene), Fleet(scene)
        self._killer = Killer(self._fleet, random.Random(f"killer {seed}"), gap_s)
        self._trials, self._flying = [], []
        self._all_were_hit = Event()

    def wage(self):
        try:
            self._fly()
        finally:
            self._all_were_hit.set()
            for trial in self._trials:
                trial.let_go()
        for victim in VICTIMS:
            self._fleet.revive(victim)
        breaches, totals = self._judge.verdict(self._trials)
        self.breaches += [*breaches, *self._fleet.deaths()]
        self.totals += totals
        self.totals.update({f"kills: {name}": n for name, n in self._killer.kills.items()})
        return self

    def _fly(self):
        ended_at = time.monotonic()
        while self._flying or len(self._trials) < self._runs:
            if len(self._flying) < IN_FLIGHT and len(self._trials) < self._runs:
                self._begin(len(self._trials))
            self._harm()
            for trial in [each for each in self._flying if each.is_over()]:
                self._flying.remove(trial)
                ended_at = time.monotonic()
                self._report(len(self._trials) - len(self._flying))
            if time.monotonic() - ended_at > self._stall_s:
                self.breaches.append(f"no run has ended for {self._stall_s} s")
                return
            time.sleep(TICK_S)

    def _begin(self, number):
        common = self._scene, work.TASKS[number % len(work.TASKS)], self._all_were_hit
        is_commanded = number % COMMAND_EVERY == COMMAND_EVERY - 1
        trial = Commanded(*common, self._chance) if is_commanded else Labelled(*common)
        self._trials.append(trial)
        self._flying.append(trial)

    def _harm(self):
        self.breaches += self._fleet.deaths()
        self._killer.revive()
        exposed = [trial for trial in self._flying if trial.is_under_way]
        if exposed and self._killer.strikes():
            for trial in exposed:
                trial.meet_kill()
            if len(self._killer.kills) == len(VICTIMS):
                self._all_were_hit.set()
