"""Scripted agents, gate and CI, and their own record of what they did with each commit."""

import asyncio
from collections import defaultdict

from machinist_events import steps
from machinist_events.faults import FaultError
from machinist_events.issue import Check, Revision
from machinist_events.steps import REVIEWERS
from tests.core.table import gated, raised, ruled
from tests.simulation.hub import BASE

_FLAWS = ("gate", "check", "blocker", "false alarm")


class Cast:
    def __init__(self, chaos, hub):
        self._chaos, self._hub, self._random = chaos, hub, chaos.random
        self._flaws = defaultdict(self._draw_flaw)
        self._examiners = defaultdict(set)

    def is_verified(self, sha):
        """Whether the commit is sound, and everybody who had to has looked at it."""
        is_seen = self._examiners[sha] >= {*REVIEWERS, "gate", "check"}
        return is_seen and self._flaws[sha] in (None, "false alarm")

    def checks(self, sha):
        self._examiners[sha].add("check")
        return (Check(name="ci", status="failed" if self._flaws[sha] == "check" else "passed"),)

    async def perform(self, order):
        random, kind, sha = self._random, order.step.kind, order.story.revision.sha
        # Only a step that takes over a second has its lease renewed.
        await asyncio.sleep(random.uniform(0, 3 if random.random() < 0.05 else 0.1))
        if self._chaos.strikes("step failed"):
            raise FaultError(
                "The model is busy", "Wait.", kind=random.choice(("transient", "limit"))
            )
        self._examiners[sha].add(kind)
        flaw = self._flaws[sha]
        match kind:
            case "planner":
                return steps.Plan("Do it.", ("It is done.",))
            case "baseline":
                return gated()
            case "implementer" | "fixer":
                return steps.Change("Done.", Revision(self._hub.commit(sha), BASE, "bundle"))
            case "gate":
                return gated(exit_code=int(flaw == "gate"))
            case "reviewer.tests" if flaw in ("blocker", "false alarm"):
                return raised()
            case "challenger":
                return ruled("confirmed" if flaw == "blocker" else "refuted")
            case "scribe":
                return steps.Prose("Do it", "It is done.")
        return steps.Review(())

    def _draw_flaw(self):
        is_flawed = self._chaos.is_wild and self._random.random() < 0.3
        return self._random.choice(_FLAWS) if is_flawed else None
