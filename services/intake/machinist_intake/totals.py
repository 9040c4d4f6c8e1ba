"""Sums over all issues. A status is counted in and out, so no page has to add them up."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from machinist_events.status import Status


@dataclass
class Totals:
    outcomes: Counter[str] = field(default_factory=Counter)
    repairs: Counter[int] = field(default_factory=Counter)  # resting issues, by their repairs
    tokens: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    findings: defaultdict[tuple[str, str], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )

    def count(self, status: Status, sign: Literal[1, -1]) -> None:
        if status.resting:
            self.outcomes[status.label.removeprefix("machinist:")] += sign
            self.repairs[status.repairs] += sign
        for role, tokens in status.tokens.items():
            for part in ("input", "cached", "output", "total"):
                self.tokens[role][part] += sign * getattr(tokens, part)
        for tally in status.findings:
            for fate in ("raised", "confirmed", "refuted"):
                self.findings[tally.reviewer, tally.model][fate] += sign * getattr(tally, fate)
