"""Turns the pipeline's wish into decisions: request what is missing, withdraw what is not wanted,
retry what failed, and rest when nothing more can be done. A settled state decides nothing."""

from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.story import Step
from machinist_orchestrator.core.evolve import evolve, fold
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
    if (run := fold(run, [event])) is None:
        return [event, _SEAL], None  # an issue that was only ever refused
    decisions, run = decide(run, now_ms)
    return [event, *decisions], run


def decide(run: Run, now_ms: int) -> tuple[list[ev.Decision], Run]:
    """Every decision that follows from a state, and the state that they lead to."""
    decisions: list[ev.Decision] = []
    for _ in range(_TURNS_MAX):
        turn = _turn(run, now_ms)
        for decision in turn:
            run = evolve(run, decision)
        decisions += turn
        if not turn or isinstance(turn[-1], _LAST_WORDS):
            return decisions, run
    raise AssertionError(f"the rules do not settle: {decisions}")


def _turn(run: Run, now_ms: int) -> list[ev.Decision]:
    if run.rest:
        return [] if run.sealed else [replace(_SEAL, at_ms=now_ms)]
    if stale := [step for step in run.steps if step.status == "superseded"]:
        return [_withdraw(step, "The head or its tests have changed.") for step in stale]
    match _given_up(run) or wish(run):
        case Halt(outcome=outcome, cause=cause, reason=reason, next_action=next_action):
            rested = ev.Rested(outcome=outcome, cause=cause, reason=reason, next_action=next_action)
            return [
                *(_withdraw(step, "The issue comes to rest.") for step in run.steps),
                replace(rested, at_ms=now_ms),
            ]
        case Work() as work:
            return _requests(run, work) + _timers(run, work, now_ms) + _retries(run, now_ms)
        case decision:
            return [decision]


def _given_up(run: Run) -> Halt | None:
    for step in run.steps:
        if step.status != "failed" or (fault := step.fault) is None:
            continue
        if fault.kind == "permanent" or step.failures >= run.policy.attempts_max:
            times = f" {step.failures} times" if step.failures > 1 else ""
            return block(
                "fault",
                f"The {step.kind} step failed{times}: {fault.cause}",
                f"{fault.remedy} Then run or approve it again.",
            )
    return None


def _requests(run: Run, work: Work) -> list[ev.Decision]:
    under_way = {step.kind for step in run.steps}
    missing = [kind for kind in work.steps if kind not in under_way]
    return [
        *(_withdraw(s, "It is no longer needed.") for s in run.steps if s.kind not in work.steps),
        *(
            ev.StepRequested(step=f"{number}-{kind}", kind=kind, attempt=1, reason=work.steps[kind])
            for number, kind in enumerate(missing, run.step_count + 1)
        ),
    ]


def _timers(run: Run, work: Work, now_ms: int) -> list[ev.Decision]:
    return [
        ev.TimerSet(timer=timer, wake_at_ms=now_ms + delay_ms, reason=reason)
        for timer, (delay_ms, reason) in work.waits.items()
        if timer not in run.timers
    ]


def _retries(run: Run, now_ms: int) -> list[ev.Decision]:
    decisions: list[ev.Decision] = []
    for step in run.steps:
        timer = retry_timer(step.id, step.attempt)
        if step.status != "failed" or step.fault is None or timer in run.timers:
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
