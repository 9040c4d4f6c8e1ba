"""Kills one process after another. The seed fixes the order and the pauses, not what they hit."""

import time
from collections import Counter

from tests.crashes.fleet import VICTIMS

DOWN_S_MAX = 2
OVERLAP = 0.25  # how often the next kill does not wait for the last victim to be back


class Killer:
    def __init__(self, fleet, chance, gap_s):
        self.kills = Counter()
        self._fleet, self._chance, self._gap_s = fleet, chance, gap_s
        self._deck = []
        self._awaited = None
        self._revivals = {}
        self._due_at = 0

    def strikes(self):
        """Kills the next victim if its time has come, and says whether it did."""
        now, chance = time.monotonic(), self._chance
        if self._awaited and self._fleet.is_up(self._awaited):
            self._awaited, self._due_at = None, now + chance.uniform(0, 2 * self._gap_s)
        if self._awaited or now < self._due_at:
            return False
        self._deck = self._deck or chance.sample(VICTIMS, len(VICTIMS))
        if not self._fleet.kill(victim := self._deck[-1]):
            return False
        self.kills[self._deck.pop()] += 1
        self._revivals[victim] = now + chance.uniform(0, DOWN_S_MAX)
        self._due_at = now + chance.uniform(0, DOWN_S_MAX)
        # Waiting lets a slow machine get as much done between two kills as a quick one.
        self._awaited = None if chance.random() < OVERLAP else victim
        return True

    def revive(self):
        for victim, at in list(self._revivals.items()):
            if time.monotonic() >= at:
                self._fleet.revive(victim)
                del self._revivals[victim]
