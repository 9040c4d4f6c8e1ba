"""Which states count as one. Whatever is not taken out here, a new field included, tells two apart.

Taken out are names, times, prose, history, the number of repairs behind the allowance, and which
of three alike reviewers is which. `search` tests the claim that none of it sways a decision.
"""

from msgspec.structs import astuple, replace

from machinist_events import schema as ev
from tests.model.world import ALIKE


def shape_of(run, ledger):
    return _of_run(run), _of_ledger(ledger)


def gist_of(decision):
    """A decision, less what `shape_of` takes out."""
    match decision:
        case ev.StepRequested() | ev.StepWithdrawn():
            return type(decision), _role(decision.kind)
        case ev.Rested():
            return decision.outcome, decision.cause
    return type(decision)


def _role(kind):
    return "reviewer" if kind in ALIKE else kind


def _timers(names):
    """Which of a round's timers there are. A step's own timer follows from its status."""
    return frozenset(name.split("-")[1] for name in names if not name.startswith("retry-"))


def _of_run(run):
    steps = (
        (_role(s.kind), s.status, s.failures, s.fault.kind if s.status == "failed" else "")
        for s in run.steps
    )
    return replace(
        run,
        run_id=None,
        job=None,
        earlier_jobs=None,
        since_ms=None,
        sealed_ms=None,
        issue=None,
        base_sha=None,
        policy=replace(run.policy, test=None),
        remarks=bool(run.remarks),
        questions=None,
        summaries=None,
        steps=tuple(sorted(steps)),
        step_count=None,
        baseline=run.baseline and (run.baseline.passed or run.head is not None or run.baseline),
        head=run.head and run.is_pushed,
        pushed_sha=run.pushed_sha is not None,
        earlier_rounds=bool(run.rounds),
        round=run.round and _of_round(run.round, run.head),
        repairs=None,
        repairs_max=run.repairs_max - run.repairs,
        rest=run.rest and (run.rest.outcome, run.rest.cause == "baseline"),
        timers=_timers(run.timers),
        elapsed=_timers(run.elapsed),
    )


def _of_round(current, head):
    is_on_head = head is not None and current.sha == head.sha
    if current.outcome != "open":
        return is_on_head, current.outcome
    return replace(
        current,
        number=None,
        sha=is_on_head,
        reviews=_of_reviews(current.reviews.items(), current.verdicts),
        verdicts=current.verdicts is not None,
    )


def _of_reviews(reviews, verdicts):
    rulings = {each.id: each.verdict for each in verdicts or ()}
    said = (
        (_role(source), *[(f.severity, rulings.get(f.id, "")) for f in findings])
        for source, findings in reviews
    )
    return tuple(sorted(said))


def _of_ledger(ledger):
    subject, seen = ledger.subject, ledger.seen
    tasks = (
        (_role(task.kind), task.saw == subject, task.failures, task.fault or "")
        for task in ledger.tasks.values()
    )
    if ledger.judged:
        said = ledger.is_fit
    else:
        reviews = (
            (source, each.findings) for source, each in seen.items() if source != "challenger"
        )
        verdicts = seen["challenger"].verdicts if "challenger" in seen else None
        said = _of_reviews(reviews, verdicts), verdicts is None, seen.get("gate"), ledger.checks
    return astuple(
        replace(
            ledger,
            terms=None,
            commits=None,
            names=None,
            edition=None,
            repairs=None,
            checks=None,
            seen=said,
            tasks=tuple(sorted(tasks)),
            timers=_timers(ledger.timers),
            head=ledger.head and ledger.is_pushed,
            pushed=ledger.pushed is not None,
        )
    )
