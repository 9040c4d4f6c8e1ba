"""The fold. It applies decisions as they were recorded, so a log opens under any later rules."""

from collections.abc import Iterable
from typing import Any, assert_never

from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events import steps as results
from machinist_events.faults import Fault
from machinist_events.story import Round, Step
from machinist_events.usage import Tokens
from machinist_orchestrator.core import assignment
from machinist_orchestrator.core.head import moved_to, overtaken, pushed, under_policy
from machinist_orchestrator.core.state import ROUND_TIMERS, Halt, Run, ask, retry_timer

_ANSWER = "Answer in a comment on the issue, then run or approve it again."
_READY = Halt(
    "ready-for-review",
    "ready",
    "The head passed the review and the gate, and the pull request is ready.",
    "Review the pull request, and merge it if you agree.",
)
_LOST = Fault(
    "transient",
    "The worker stopped before it reported",
    "Find out why workers die, such as a lack of memory.",
)


def fold(run: Run | None, events: Iterable[ev.Event]) -> Run | None:
    for event in events:
        if not isinstance(event, ev.Decided):
            run = after_input(run, event)
        elif run is not None:
            run = after_decision(run, event)
    return run


def after_input(run: Run | None, event: ev.Input) -> Run | None:
    if run is None:
        return assignment.begin(event) if isinstance(event, ev.Assigned) else None
    if run.sealed:
        run = replace(run, sealed=False)
    match event:
        case ev.StepSucceeded():
            step = _reported(run, event)
            run = _accounted(run, step, event.provenance)
            return _succeeded(_without_step(run, step.id), step, event.result)
        case ev.StepFailed():
            step = _reported(run, event)
            return _failed(_accounted(run, step, event.provenance), step, event.fault)
        case ev.StepLost():
            return _failed(run, _reported(run, event), _LOST)
        case ev.ChecksReported():
            return _in_round(run, checks=event.checks)
        case ev.Assigned():
            return assignment.resume(run, event)
        case ev.Refused() | ev.ApprovalNoted():
            return run
        case ev.Resumed():
            return under_policy(assignment.as_job(run, event.job), event.policy)
        case ev.SlotGranted():
            return replace(run, has_slot=True)
        case ev.TimerFired(timer=name):
            timers = frozendict((n, at) for n, at in run.timers.items() if n != name)
            return replace(run, timers=timers, elapsed=run.elapsed | {name})
        case ev.HeadMoved():
            return replace(overtaken(run, event.head), rest=None)
        case ev.BaseConflicted():
            return replace(_conflicted(run, event.base_sha), rest=None)
        case ev.Closed():
            return _closed(run, event.what, event.merged_by)
        case ev.Cancelled():
            reason = f"Cancelled by {event.actor}."
            return replace(run, halt=ask("cancelled", reason, "Run or approve it again to go on."))
        case _:
            assert_never(event)


def after_decision(run: Run, event: ev.Decision) -> Run:
    match event:
        case ev.StepRequested():
            if step := run.step(event.step):
                run = run.without_timers(retry_timer(step.id))
                return _with_step(run, replace(step, attempt=event.attempt, status="working"))
            step = Step(id=event.step, kind=event.kind, attempt=event.attempt)
            return replace(run, steps=(*run.steps, step), step_count=run.step_count + 1)
        case ev.StepWithdrawn():
            return _without_step(run, event.step)
        case ev.TimerSet():
            return replace(run, timers=run.timers | {event.timer: event.wake_at_ms})
        case ev.AllowanceGranted():
            return replace(run, repairs_max=event.repairs_max, allowance_due=False)
        case ev.RoundOpened():
            return replace(run, round=Round(number=event.round, sha=event.sha))
        case ev.RoundStruck():
            return _in_round(run.without_timers(ROUND_TIMERS), outcome="struck")
        case ev.RoundPassed():
            return _in_round(run.without_timers(ROUND_TIMERS), outcome="passed")
        case ev.Rested():
            rest = replace(event, seq=0, at_ms=0, prev="")  # the same, stored or just decided
            return replace(
                run,
                rest=rest,
                since_ms=event.at_ms,
                halt=None,
                has_slot=False,
                timers=frozendict(),
                elapsed=frozenset(),
            )
        case ev.Sealed():
            return replace(run, sealed=True, sealed_ms=event.at_ms)
        case _:
            assert_never(event)


def _reported(run: Run, report: ev.Report) -> Step:
    step = run.step(report.step)
    assert step is not None, "only a report on an open step is logged"
    return step


def _failed(run: Run, step: Step, fault: Fault) -> Run:
    failures = step.failures + (fault.kind != "limit")
    return _with_step(run, replace(step, status="failed", fault=fault, failures=failures))


def _succeeded(run: Run, step: Step, result: results.Result) -> Run:
    match result:
        case results.Review():
            return _reviewed(run, step.kind, result.findings)
        case results.Tested():
            if step.kind == "baseline":
                return replace(run, baseline=result.trial)
            return _in_round(_reviewed(run, "gate", result.findings), gate=result)
        case results.Change():
            return _changed(run, step, result)
        case results.Pushed():
            return pushed(run, result.sha)
        case results.Plan():
            return replace(run, plan=result)
        case results.Challenge():
            return _in_round(run, verdicts=result.verdicts)
        case results.Prose():
            return replace(run, prose=result)
        case results.Opened():
            return replace(run, pull=result.pull)
        case results.Readied():
            return replace(run, halt=_READY)
        case results.Question(text=text):
            halt = ask("question", f"The {step.kind} asks: {text}", _ANSWER)
            return replace(run, halt=halt, questions=(*run.questions, text))
        case results.Overtaken():
            return overtaken(run, result.head)
        case results.Conflicted():
            return _conflicted(run, result.base_sha)
        case results.Gone():
            return _closed(run, result.what, result.merged_by)
        case _:
            assert_never(result)


def _changed(run: Run, step: Step, change: results.Change) -> Run:
    if change.head:
        run = replace(run, head=change.head, unsigned=run.unsigned or not run.policy.signs_commits)
    if step.kind == "fixer":
        reworked = (run.rework or run.reworked) and not run.is_pushed
        run = replace(run, repairs=run.repairs + 1, rework=False, reworked=reworked)
    elif change.head is None:
        reason = f"The implementer changed nothing, and says: {change.summary}"
        return replace(run, halt=ask("question", reason, _ANSWER))
    run = replace(run, summaries=(*run.summaries, change.summary))
    return moved_to(run, run.head)


def _conflicted(run: Run, base_sha: str) -> Run:
    return replace(run.without_timers(ROUND_TIMERS), conflict_sha=base_sha, prose=None)


def _closed(run: Run, what: results.Closable, merged_by: str | None) -> Run:
    if what != "issue" and run.pull:
        run = replace(run, pull=replace(run.pull, closed=True))
    if run.rest:
        return run
    how = "deleted" if what == "branch" else f"merged by {merged_by}" if merged_by else "closed"
    next_action = "Nothing, unless the work should go on: then undo that, and run it again."
    return replace(run, halt=ask("closed", f"The {what} was {how}.", next_action))


def _accounted(run: Run, step: Step, provenance: results.Provenance | None) -> Run:
    if provenance is None:
        return run
    if provenance.tokens.total:
        spent = run.spent.get(step.kind, Tokens()) + provenance.tokens
        run = replace(run, spent=run.spent | {step.kind: spent})
    model = provenance.model or provenance.executor
    if model and run.round and step.kind in results.REVIEWERS:
        run = _in_round(run, models=run.round.models | {step.kind: model})
    if provenance.refused_hosts:
        run = replace(run, refused_hosts=run.refused_hosts | provenance.refused_hosts)
    return run


def _reviewed(run: Run, source: str, findings: tuple[results.Finding, ...]) -> Run:
    assert run.round is not None
    return replace(run, round=replace(run.round, reviews=run.round.reviews | {source: findings}))


def _in_round(run: Run, **changes: Any) -> Run:
    assert run.round is not None
    return replace(run, round=replace(run.round, **changes))


def _with_step(run: Run, step: Step) -> Run:
    return replace(run, steps=tuple(step if each.id == step.id else each for each in run.steps))


def _without_step(run: Run, id: str) -> Run:
    others = [step for step in run.steps if step.id != id]
    return replace(run.without_timers(retry_timer(id)), steps=tuple(others))
