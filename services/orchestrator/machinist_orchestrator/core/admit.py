"""Which inputs are news. A repeated or superseded one is not logged, and changes nothing."""

from typing import assert_never

from machinist_events import schema as ev
from machinist_events.issue import Ruling
from machinist_events.steps import DUTIES
from machinist_orchestrator.core.assignment import has_news
from machinist_orchestrator.core.state import Run


def may_tell(caller: str, run: Run | None, event: ev.Input) -> bool:
    """A worker reports on its own kinds of step alone, so no runner can give a gate's verdict."""
    if isinstance(event, ev.Report):
        step = run.step(event.step) if run else None
        return step is None or DUTIES[step.kind].worker == caller
    return caller == "intake" and not isinstance(event, ev.SlotGranted | ev.TimerFired)


def ruling_in(event: ev.Event) -> Ruling | None:
    """What became of an approval. Each counts once, even on an issue that was never taken on."""
    match event:
        case ev.Refused(approval=approval, why=why):
            return Ruling(approval, why)
        case ev.Assigned(approval=approval) | ev.ApprovalNoted(approval=approval) if approval:
            return Ruling(approval)
    return None


def accepts(run: Run | None, event: ev.Input) -> bool:
    if run is None:
        return isinstance(event, ev.Assigned | ev.Refused)
    working = run.rest is None
    match event:
        case ev.StepSucceeded():
            step = run.step(event.step)
            fits = step is not None and isinstance(event.result, DUTIES[step.kind].results)
            return fits and run.is_current(event.step, event.attempt)
        case ev.StepFailed() | ev.StepLost():
            return run.is_current(event.step, event.attempt)
        case ev.ChecksReported():
            current = run.round
            if current is None or (current.outcome, current.sha) != ("open", event.sha):
                return False
            return working and run.is_pushed and current.checks != event.checks
        case ev.SlotGranted():
            return working and not run.has_slot
        case ev.Recovered():
            return False
        case ev.Assigned():
            is_new, is_ready = event.run_id != run.run_id, run.phase == "ready-for-review"
            return is_new and not working and (not is_ready or has_news(run, event))
        case ev.Refused() | ev.ApprovalNoted():
            return True
        case ev.Resumed():
            return working and (event.job, event.policy) != (run.job, run.policy)
        case ev.TimerFired():
            return event.timer in run.timers
        case ev.HeadMoved(head=head, previous_sha=previous):
            # Our own push can be seen on GitHub before its result is in the log.
            is_ours = head.sha in (run.pushed_sha, run.revision.sha)
            return _is_watched(run) and previous == run.pushed_sha and not is_ours
        case ev.BaseConflicted(sha=sha):
            return _is_watched(run) and sha == run.revision.sha and run.conflict_sha is None
        case ev.Closed(what=what):
            return _has_open_pull(run) if what == "pull request" else working
        case ev.Cancelled():
            return working
        case _:
            assert_never(event)


def _is_watched(run: Run) -> bool:
    return run.rest is None or (run.phase == "ready-for-review" and _has_open_pull(run))


def _has_open_pull(run: Run) -> bool:
    return run.pull is not None and not run.pull.closed
