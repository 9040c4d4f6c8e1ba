"""A log as bars on a time axis: a chart for each spell of work, a bar for each attempt or wait.

The axis and the rows always span a page's whole spells, so that they stay while the slider moves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from machinist_events import schema as ev
from machinist_events.steps import DUTIES, Challenge, Question, Result, Review, Tested
from machinist_events.story import Round, Story

_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)
_TICKS_MAX = 6
_CHARTS_PER_PAGE = 10


@dataclass
class Bar:
    name: str
    tone: str  # the worker, or "wait"
    start: ev.Event
    step: str | None = None
    end: ev.Event | None = None
    note: str = ""
    is_bad: bool = False

    @property
    def report(self) -> ev.StepSucceeded | ev.StepFailed | None:
        return self.end if isinstance(self.end, ev.StepSucceeded | ev.StepFailed) else None


@dataclass(frozen=True)
class Span:
    """A bar as it stood at one event. Positions are percentages of the axis."""

    state: str  # "ahead", "running" or "over"
    taken_ms: int
    left: float
    width: float
    waited: float  # the part of the width that passed before a worker began


@dataclass
class Chart:
    start: ev.Event  # an assignment, or what woke the issue from its rest
    end_ms: int
    rows: list[Bar | ev.RoundOpened] = field(default_factory=list)

    @property
    def length_ms(self) -> int:
        return max(self.end_ms - self.start.at_ms, 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        fitting = (each for each in _TICKS_S if each * 1000 * _TICKS_MAX >= self.length_ms)
        step_s = next(fitting, (self.length_ms // (86_400_000 * _TICKS_MAX) + 1) * 86_400)
        units = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))
        size, unit = next(each for each in units if each[0] <= step_s)
        marks = range(0, self.length_ms // 1000 + 1, step_s)
        return [(self._share(mark * 1000), f"{mark // size} {unit}") for mark in marks]

    def span(self, bar: Bar, at: int, at_ms: int) -> Span:
        is_over = bar.end is not None and bar.end.seq <= at
        end_ms = bar.end.at_ms if bar.end and is_over else min(at_ms, self.end_ms)
        taken_ms = max(end_ms - bar.start.at_ms, 0)
        provenance = is_over and bar.report and bar.report.provenance
        waited_ms = max(taken_ms - provenance.duration_ms, 0) if provenance else 0
        state = "over" if is_over else "running" if bar.start.seq <= at else "ahead"
        left = self._share(bar.start.at_ms - self.start.at_ms)
        return Span(state, taken_ms, left, self._share(taken_ms), self._share(waited_ms))

    def _share(self, ms: int) -> float:
        return round(100 * ms / self.length_ms, 2)


@dataclass(frozen=True)
class Spells:
    """The charts of one page. Pages are counted from the end, so the latest is always full."""

    earlier: list[Chart]
    shown: list[Chart]
    later: list[Chart]

    @classmethod
    def around(cls, at: int, charts: list[Chart]) -> Self:
        ahead = sum(chart.start.seq > at for chart in charts)
        end = len(charts) - ahead // _CHARTS_PER_PAGE * _CHARTS_PER_PAGE
        start = max(end - _CHARTS_PER_PAGE, 0)
        return cls(charts[:start], charts[start:end], charts[end:])

    def rounds_of(self, story: Story) -> list[Round]:
        """The present round, and those that no earlier page has."""
        rows = (row for chart in self.earlier for row in chart.rows)
        told = {(row.round, row.sha) for row in rows if isinstance(row, ev.RoundOpened)}
        return [r for r in story.rounds if r is story.round or (r.number, r.sha) not in told]


def charts_of(events: Sequence[ev.Event], now_ms: int) -> list[Chart]:
    charts: list[Chart] = []
    running: dict[str, Bar] = {}
    is_resting = True

    def begin(key: str, bar: Bar) -> None:
        finish(key, bar.start)
        running[key] = bar
        charts[-1].rows.append(bar)

    def finish(key: str, event: ev.Event) -> None:
        if bar := running.pop(key, None):
            bar.end, (bar.note, bar.is_bad) = event, _ending(event)

    for event in events:
        match event:
            case ev.Assigned() | ev.HeadMoved() | ev.BaseConflicted() if is_resting:
                is_resting = False
                charts.append(Chart(event, now_ms))
                begin("slot", Bar("queued", "wait", event))
            case ev.SlotGranted():
                finish("slot", event)
            case ev.StepRequested(step=step, kind=kind, attempt=attempt):
                name = kind if attempt == 1 else f"{kind}, attempt {attempt}"
                begin(step, Bar(name, DUTIES[kind].worker, event, step))
            case ev.Report(step=step) | ev.StepWithdrawn(step=step):
                finish(step, event)
            case ev.RoundOpened():
                finish("checks", event)
                charts[-1].rows.append(event)
            case ev.ChecksReported(checks=checks) if checks:
                if "checks" not in running:
                    begin("checks", Bar("GitHub's checks", "wait", event))
                if all(check.status != "running" for check in checks):
                    finish("checks", event)
            case ev.RoundPassed() | ev.RoundStruck():
                finish("checks", event)
            case ev.Rested():
                for key in list(running):
                    finish(key, event)
                charts[-1].end_ms, is_resting = event.at_ms, True
        if not is_resting:  # the orchestrator's clock may be ahead of ours
            charts[-1].end_ms = max(charts[-1].end_ms, event.at_ms)
    return charts


def _ending(event: ev.Event) -> tuple[str, bool]:
    """A word or two on how a bar ended, and whether that is bad news."""
    match event:
        case ev.StepSucceeded(result=result):
            return _outcome(result)
        case ev.StepFailed(fault=fault):
            return ("paused", False) if fault.kind == "limit" else ("fault", True)
        case ev.StepLost():
            return "lost", True
        case ev.StepWithdrawn() | ev.Rested():
            return "stopped", False
        case ev.ChecksReported(checks=checks) if any(c.status == "failed" for c in checks):
            return "failed", True
    return "", False


def _outcome(result: Result) -> tuple[str, bool]:
    match result:
        case Review(findings=findings) if findings:
            return f"{len(findings)} found", False
        case Challenge(verdicts=verdicts):
            refuted = sum(each.verdict == "refuted" for each in verdicts)
            counts = {"confirmed": len(verdicts) - refuted, "refuted": refuted}
            return ", ".join(f"{n} {fate}" for fate, n in counts.items() if n), False
        case Tested(trial=trial):
            return ("passed", False) if trial.passed else ("failed", True)
        case Question():
            return "question", False
    return "", False
