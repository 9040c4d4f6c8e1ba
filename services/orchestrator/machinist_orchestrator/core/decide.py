"""Turns the pipeline's wish into decisions: request what is missing, withdraw what is not wanted,
retry what failed, and rest when nothing more can be done. A settled state decides nothing."""

from msgspec.structs import asdict, replace

from machinist_events import schema as ev
from machinist_events.story import Step
from machinist_orchestrator.core.evolve import after_decision, after_input
from machinist_orchestrator.core.pipeline import Work, wish
from machinist_orchestrator.core.state import RULES, Halt, Run, block, retry_timer

_BACK_OFF_MS = 1_000  # doubled by each failure
_BACK_OFF_MS_MAX = 60_000
_TURNS_MAX = 16
_LAST_WORDS = (ev.StepRequested, ev.TimerSet, ev.Sealed)  # after these, only an input moves it on
_SEAL = ev.Sealed(reason="The issue is at rest.")


def respond(run: Run | None, event: ev.Input, now_ms: int) -> tuple[list[ev.Event], Run | None]:
    """One commit, for an input that is news: the input and its decisions. And the state after."""
    event = replace(event, at_ms=now_ms, rules=RULES)
    if (run := after_input(run, event)) is None:
        return [event, _SEAL], None  # an issue that was only ever refused
    decisions, run = decide(run, now_ms)
    return [event, *decisions], run


def decide(run: Run, now_ms: int) -> tuple[list[ev.Decision], Run]:
    """Every decision that follows from a state, and the state that they lead to."""
    decisions: list[ev.Decision] = []
    for _ in range(_TURNS_MAX):
        turn = _turn(run, now_ms)
        for decision in turn:
            run = after_decision(run, decision)
        decisions += turn
        if not turn or isinstance(turn[-1], _LAST_WORDS):
            return decisions, run
    raise AssertionError(f"the rules do not settle: {decisions}")


def _turn(run: Run, now_ms: int) -> list[ev.Decision]:
    if run.rest:
        return [] if run.sealed else [replace(_SEAL, at_ms=now_ms)]
    if stale := [step for step in run.steps if step.status == "superseded"]:
        return [_withdraw(step, "The head or its tests have changed.") for step in stale]
    failed = [step for step in run.steps if step.status == "failed"]
    match wished := _given_up(run, failed) or wish(run):
        case Work():
            return _pursued(run, wished, now_ms) + _retries(run, failed, now_ms)
        case Halt():
            withdrawn = [_withdraw(step, "The issue comes to rest.") for step in run.steps]
            return [*withdrawn, ev.Rested(at_ms=now_ms, **asdict(wished))]
        case _:
            return [wished]


def _given_up(run: Run, failed: list[Step]) -> Halt | None:
    for step in failed:
        fault = step.fault
        assert fault is not None
        if fault.kind == "permanent" or step.failures >= run.policy.attempts_max:
            times = f" {step.failures} times" if step.failures > 1 else ""
            return block(
                "fault",
                f"The {step.kind} step failed{times}: {fault.cause}",
                f"{fault.remedy} Then run or approve it again.",
            )
    return None


def _pursued(run: Run, work: Work, now_ms: int) -> list[ev.Decision]:
    """Brings the open steps and timers in line with the work that is wished for."""
    decisions: list[ev.Decision] = []
    for step in run.steps:
        if step.kind not in work.steps:
            decisions.append(_withdraw(step, "It is no longer needed."))
    under_way, number = [step.kind for step in run.steps], run.step_count
    for kind in work.steps:
        if kind not in under_way:
            number += 1
            id, reason = f"{number}-{kind}", work.steps[kind]
            decisions.append(ev.StepRequested(step=id, kind=kind, attempt=1, reason=reason))
    for timer, (delay_ms, reason) in work.waits.items():
        if timer not in run.timers:
            decisions.append(ev.TimerSet(timer=timer, wake_at_ms=now_ms + delay_ms, reason=reason))
    return decisions


def _retries(run: Run, failed: list[Step], now_ms: int) -> list[ev.Decision]:
    decisions: list[ev.Decision] = []
    for step in failed:
        assert step.fault is not None
        timer = retry_timer(step.id, step.attempt)
        if timer in run.timers:
            continue
        if timer in run.elapsed:
            attempt, reason = step.attempt + 1, "The wait is over."
            decisions.append(
                ev.StepRequested(step=step.id, kind=step.kind, attempt=attempt, reason=reason)
            )
            continue
        if step.fault.kind == "limit":
            delay_ms = max(_BACK_OFF_MS, round(step.fault.pause_s * 1000))
            reason = f"The {step.kind} step pauses for {delay_ms // 1000} s, using no attempt"
        else:
            delay_ms = min(_BACK_OFF_MS << (step.failures - 1), _BACK_OFF_MS_MAX)
            tries = f"{step.failures} of {run.policy.attempts_max}"
            reason = f"The {step.kind} step failed attempt {tries}, which is no strike"
        reason = f"{reason}: {step.fault.cause}"
        decisions.append(ev.TimerSet(timer=timer, wake_at_ms=now_ms + delay_ms, reason=reason))
    return decisions


def _withdraw(step: Step, reason: str) -> ev.StepWithdrawn:
    return ev.StepWithdrawn(step=step.id, kind=step.kind, reason=reason)
