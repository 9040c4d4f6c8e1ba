"""What one issue's log amounts to in spans and measurements, by the log's own times.

The same log always gives the same spans, ids included. Only names, numbers and the words of the
schema are taken from it: never a text that a person or an agent wrote.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from msgspec.structs import asdict

from machinist_events import schema as ev
from machinist_events.status import RESTING
from machinist_events.steps import DUTIES, REVIEWERS, ROLES, Challenge, StepKind
from machinist_events.story import Round
from machinist_events.usage import Tokens
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import Run
from machinist_telemetry import metrics
from machinist_telemetry.context import Anchor
from machinist_telemetry.spans import Attributes, Span

_ENDINGS = ("succeeded", "failed", "paused", "lost", "withdrawn")
_VERDICTS = ("confirmed", "refuted", "unanswered")


class Measurement(NamedTuple):
    metric: metrics.Metric
    value: float
    attributes: Attributes = frozendict()


type Entry = Span | Measurement


@dataclass
class Ledger:
    run: Run | None = None
    _assigned_ms: int | None = None  # None once the root has ended
    _stage_ms: int = 0
    _attempts: dict[str, ev.StepRequested] = field(default_factory=dict)

    def take(self, event: ev.Event) -> list[Entry]:
        before, self.run = self.run, fold(self.run, [event])
        if (run := self.run) is None:
            return []
        entries = list(self._entries(run, event))
        if before is None or before.phase != run.phase:
            if before and not before.rest and event.at_ms > self._stage_ms:
                entries += self._stage(before, event)
            self._stage_ms = event.at_ms
        return entries

    def _entries(self, run: Run, event: ev.Event) -> Iterator[Entry]:
        match event:
            case ev.Assigned():
                self._assigned_ms = event.at_ms
            case ev.StepRequested():
                self._attempts[event.step] = event
            case ev.StepSucceeded() | ev.StepFailed() | ev.StepLost() | ev.StepWithdrawn():
                if requested := self._attempts.pop(event.step, None):
                    yield from _attempt(run, requested, event)
            case ev.RoundStruck():
                yield Measurement(metrics.STRIKES, 1)
            case ev.Rested():
                yield _outcome(event.outcome, 1)
                if self._assigned_ms is not None:  # a push can wake it, to rest once more
                    yield _root(run, self._assigned_ms, event)
                    self._assigned_ms = None

    def _stage(self, run: Run, end: ev.Event) -> Iterator[Entry]:
        stage = {"machinist.stage": run.phase}
        yield _span(run, ("stage", end.seq), f"stage {run.phase}", self._stage_ms, end, stage)
        yield Measurement(metrics.STAGE_DURATION, (end.at_ms - self._stage_ms) / 1000, stage)


def zeros() -> Iterator[Measurement]:
    """A rate over a series that first appears at 1 would miss that first count."""
    yield Measurement(metrics.STRIKES, 0)
    yield from (_outcome(outcome, 0) for outcome in RESTING)
    yield from (_ended(kind, ending, 0) for kind, ending in product(DUTIES, _ENDINGS))
    yield from (_finding(*each, 0) for each in product((*REVIEWERS, "gate"), _VERDICTS))
    for role in ROLES:
        yield from _tokens(role, Tokens())


def _root(run: Run, assigned_ms: int, rested: ev.Rested) -> Span:
    owner, _, name = run.issue.ref.repository.partition("/")
    about = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": "foreman",
        "vcs.provider.name": "github",
        "vcs.owner.name": owner,
        "vcs.repository.name": name,
        "vcs.repository.url.full": run.issue.url.rpartition("/issues/")[0],
        "vcs.ref.base.name": run.base_branch,
        "vcs.ref.base.revision": run.revision.base_sha,
        "vcs.ref.head.name": run.issue.branch,
        "vcs.ref.head.revision": run.head.sha if run.head else None,
        "vcs.change.id": str(run.pull.number) if run.pull else None,
        "machinist.issue": str(run.issue.ref),
        "machinist.run": run.run_id,
        "machinist.job": run.job,
        "machinist.outcome": rested.outcome,
        "machinist.cause": rested.cause,
        "machinist.repairs": run.repairs,
        "error.type": rested.cause if rested.outcome == "blocked" else None,
    }
    return _span(run, (), "invoke_workflow foreman", assigned_ms, rested, about)


def _attempt(run: Run, requested: ev.StepRequested, end: ev.Event) -> Iterator[Entry]:
    kind, (ending, error) = requested.kind, _ending(end)
    about: Attributes = {
        "machinist.step.id": requested.step,
        "machinist.step.kind": kind,
        "machinist.step.attempt": requested.attempt,
        "machinist.step.ending": ending,
        "error.type": error,
    }
    part = (requested.step, requested.attempt)
    yield _span(run, part, f"step {kind}", requested.at_ms, end, about)
    yield _ended(kind, ending, 1)
    duration_s = max(0, end.at_ms - requested.at_ms) / 1000
    yield Measurement(metrics.STEP_DURATION, duration_s, {"machinist.step.kind": kind})
    if isinstance(end, ev.StepSucceeded | ev.StepFailed) and end.provenance and kind in ROLES:
        yield from _tokens(kind, end.provenance.tokens)
    if isinstance(end, ev.StepSucceeded) and isinstance(end.result, Challenge) and run.round:
        yield from _judged(run.round)


def _ending(event: ev.Event) -> tuple[str, str | None]:
    """How an attempt ended, and its `error.type`."""
    match event:
        case ev.StepFailed(fault=fault):
            return "paused" if fault.kind == "limit" else "failed", fault.kind
        case ev.StepLost():
            return "lost", "lost"
    return "withdrawn" if isinstance(event, ev.StepWithdrawn) else "succeeded", None


def _judged(round: Round) -> Iterator[Measurement]:
    for source, findings in round.reviews.items():
        for verdict in map(round.verdict_on, findings):
            yield _finding(source, verdict.verdict if verdict else "unanswered", 1)


def _span(
    run: Run, part: tuple[object, ...], name: str, start_ms: int, end: ev.Event, about: Attributes
) -> Span:
    anchor = Anchor.of(run.run_id, *part)
    return Span(
        name=name,
        service="orchestrator",
        start_ns=start_ms * 1_000_000,
        end_ns=max(start_ms, end.at_ms) * 1_000_000,  # replicas' clocks can differ
        attributes=dict(about),
        trace_id=anchor.trace_id,
        span_id=anchor.span_id,
        parent_id=Anchor.of(run.run_id).span_id if part else None,
    )


def _outcome(outcome: ev.Outcome, count: int) -> Measurement:
    return Measurement(metrics.OUTCOMES, count, {"machinist.outcome": outcome})


def _ended(kind: StepKind, ending: str, count: int) -> Measurement:
    labels = {"machinist.step.kind": kind, "machinist.step.ending": ending}
    return Measurement(metrics.STEPS, count, labels)


def _finding(reviewer: str, verdict: str, count: int) -> Measurement:
    labels = {"machinist.reviewer": reviewer, "machinist.verdict": verdict}
    return Measurement(metrics.FINDINGS, count, labels)


def _tokens(role: StepKind, tokens: Tokens) -> Iterator[Measurement]:
    for kind, count in asdict(tokens).items():
        labels = {"machinist.role": role, "machinist.token.type": kind}
        yield Measurement(metrics.TOKENS, count, labels)
