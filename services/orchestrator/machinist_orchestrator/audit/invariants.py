"""What holds of a log under any rules. It is read from the lines, without the state machine."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from machinist_events.chain import UNREADABLE
from machinist_events.steps import REVIEWERS

_ASSIGNMENTS = ("issue.assigned", "state.recovered")


class _Item(Struct):
    """A finding, a verdict or a test command."""

    id: str = ""
    severity: str = ""
    verdict: str = ""
    exit_code: int | None = None


class _Trial(Struct):
    runs: tuple[_Item, ...] = ()


class _Result(Struct):
    kind: str = ""
    findings: tuple[_Item, ...] = ()
    verdicts: tuple[_Item, ...] = ()
    trial: _Trial = msgspec.field(default_factory=_Trial)


class _Line(Struct):
    type: str
    reason: str | None = None
    step: str = ""
    kind: str = ""
    attempt: int = 0
    outcome: str = ""
    repairs_max: int = 0
    result: _Result = msgspec.field(default_factory=_Result)


def first_breach(lines: Iterable[bytes]) -> tuple[int, str] | None:
    witness = _Witness()
    for seq, line in enumerate(lines, 1):
        try:
            breach = witness.sees(msgspec.json.decode(line, type=_Line))
        except UNREADABLE as error:
            breach = f"cannot be read ({error})"
        if breach:
            return seq, breach
    return None


@dataclass
class _Witness:
    last_input: str = ""
    open_steps: dict[str, _Line] = field(default_factory=dict)
    repairs: int = 0
    repairs_max: int | None = None  # None while a recovered allowance holds
    asked_in_round: set[str] = field(default_factory=set)  # since the head last moved
    results_in_round: dict[str, _Result] = field(default_factory=dict)

    def sees(self, line: _Line) -> str | None:
        """What is wrong with this line, if anything."""
        if line.reason is None:
            self.last_input = line.type
        match line.type:
            case "step.requested":
                self.open_steps[line.step] = line
                self.asked_in_round.add(line.step)
            case "step.withdrawn":
                self.open_steps.pop(line.step, None)
            case "step.succeeded" | "step.failed" | "step.lost":
                return self._report(line)
            case "round.opened" | "head.moved":
                self._forget_round()
            case "allowance.granted":
                self.repairs_max = line.repairs_max
                if self.last_input not in _ASSIGNMENTS:
                    return "allows repairs, though nobody assigned the issue"
            case "issue.rested" if line.outcome == "ready-for-review":
                return self._unready()
        return None

    def _report(self, line: _Line) -> str | None:
        asked = self.open_steps.pop(line.step, None)
        if asked is None or asked.attempt != line.attempt:
            return "reports on an attempt that was not open"
        if line.type != "step.succeeded":
            return None
        if line.result.kind in ("change", "overtaken"):
            self._forget_round()
        elif line.step in self.asked_in_round:
            self.results_in_round[asked.kind] = line.result
        self.repairs += asked.kind == "fixer" and line.result.kind == "change"
        if self.repairs_max is not None and self.repairs > self.repairs_max:
            return "is a repair beyond those that were allowed"
        return None

    def _forget_round(self) -> None:
        self.asked_in_round, self.results_in_round = set(), {}

    def _unready(self) -> str | None:
        results = self.results_in_round
        if missing := [each for each in (*REVIEWERS, "gate") if each not in results]:
            return f"calls a commit ready that has no result from {', '.join(missing)}"
        if {run.exit_code for run in results["gate"].trial.runs} != {0}:
            return "calls a commit ready whose tests did not pass"
        refuted = {
            v.id for each in results.values() for v in each.verdicts if v.verdict == "refuted"
        }
        findings = (finding for each in results.values() for finding in each.findings)
        if any(each.severity == "blocker" and each.id not in refuted for each in findings):
            return "calls a commit ready while a blocker stands"
        return None
