"""All that the world can tell the state machine, by theme. It goes by the ledger, not the state.

A `usual` move is what happens when all goes well. Any other is a surprise.
"""

from functools import partial

from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events import steps as results
from machinist_events.faults import Fault
from machinist_events.issue import Approval, Check, Revision
from machinist_events.steps import DUTIES, REVIEWERS
from tests.core.table import BASE, PULL, gated, raised
from tests.model.assignments import amendments, assignments, plain, theirs
from tests.model.ledger import PANEL

ALIKE = frozenset(REVIEWERS) - {"reviewer.security"}

_APPROVAL = Approval("1", "machinist:requested")
_FAULTS = {kind: Fault(kind, "C", "R.") for kind in ("transient", "permanent", "limit")}
_GONE = [results.Gone(what) for what in ("issue", "pull request", "branch")]
_QUESTION = results.Question("?")
_PASSED, _FAILED, _RUNNING, _UNSTARTED = (
    Check(name=status, status=status) for status in ("passed", "failed", "running", "not-started")
)
_CHECKS = [
    (),
    (_FAILED,),
    (replace(_FAILED, fails_on_base=True),),
    (_RUNNING,),
    (_UNSTARTED,),
    (_FAILED, _RUNNING),
    (_PASSED, _UNSTARTED),
]
_FIXED_RESULTS = {
    "planner": [results.Plan("p", ("c",)), _QUESTION],
    "baseline": [gated(), gated(1), gated(127), gated(1, setup_failed=True)],
    "gate": [gated(), gated(1), replace(gated(), findings=raised("gate").findings)],
    "scribe": [results.Prose("t", "b")],
    "open": [results.Opened(PULL), *_GONE],
} | {each: [results.Review(()), raised(each), raised(each, "minor")] for each in REVIEWERS}


def results_of(kind, ledger):
    """Every result that a step can have, the usual one first."""
    match kind:
        case "implementer" | "fixer":
            ours = Revision(f"ours-{ledger.commits}", BASE, "bundle")
            return [results.Change("s", ours), results.Change("s", None), _QUESTION]
        case "challenger":
            ids = [finding.id for finding in ledger.findings]
            answers = [
                [(id, "refuted") for id in ids],
                [(id, "confirmed") for id in ids],
                [("no such finding", "refuted")],
                *([(id, "refuted")] for id in ids if len(ids) > 1),
            ]
            return [results.Challenge(tuple(results.Verdict(*v, "r") for v in a)) for a in answers]
        case "push":
            return [results.Pushed(ledger.head.sha), results.Overtaken(theirs(ledger)), *_GONE]
        case "ready":
            overtaken = results.Overtaken(theirs(ledger))
            return [results.Readied(), overtaken, results.Conflicted("tip"), *_GONE]
    return _FIXED_RESULTS[kind]


def moves(ledger, free, surprises):
    """Each input as (theme, its price in surprises, event), if it can be afforded."""
    for theme, source in _THEMES.items():
        if theme == "usual" or theme in free:
            yield from ((theme, 0, event) for event in source(ledger))
        elif surprises:
            yield from ((theme, 1, event) for event in source(ledger))
    if ledger.rest:
        is_free = "assignments" in free
        for twists, event in assignments(ledger, 2 if is_free else surprises):
            yield "assignments", 0 if is_free else twists, event


def is_news(ledger, event):
    """Whether one of the moves must be logged. Anything else must be turned away."""
    is_closed = ledger.pull is not None and ledger.pull.closed
    is_watched = not ledger.rest or (ledger.rest == "ready-for-review" and not is_closed)
    match event:
        case ev.Report() | ev.TimerFired() | ev.Refused() | ev.ApprovalNoted():
            return True
        case ev.Assigned(found=found):
            terms = ledger.terms
            was = terms.issue, terms.remarks, terms.policy.test, ledger.pushed, ledger.pull, None
            now = event.issue, event.remarks, event.policy.test, found.head and found.head.sha
            is_changed = was != (*now, found.pull, found.conflict_sha) or bool(ledger.unheard)
            return ledger.rest is not None and (ledger.rest != "ready-for-review" or is_changed)
        case ev.HeadMoved():
            return is_watched
        case ev.BaseConflicted():
            return is_watched and not ledger.conflict
        case ev.ChecksReported():
            return not ledger.rest and event.checks != ledger.checks
        case ev.Closed(what="pull request"):
            return ledger.pull is not None and not is_closed
    return not ledger.rest


def noise(ledger):
    """Inputs that are stale, repeated or out of place. None may be logged."""
    for name in ledger.names:
        if isinstance(name, str):
            if name not in ledger.timers:
                yield ev.TimerFired(timer=name)
        elif (task := ledger.tasks.get(name[0])) is None:
            yield ev.StepLost(step=name[0], attempt=name[1])
        elif task.fault or task.attempt != name[1]:
            report = {"step": name[0], "attempt": name[1]}
            yield ev.StepSucceeded(**report, result=results_of(task.kind, ledger)[0])
            yield ev.StepFailed(**report, fault=_FAULTS["permanent"])
    for report, kind in _working(ledger):
        misfit = results.Review(()) if DUTIES[kind].worker == "gate" else gated()
        yield ev.StepSucceeded(**report, result=misfit)
    yield ev.StepSucceeded(step="0-gate", attempt=1, result=gated())
    yield ledger.terms
    yield ev.Resumed(job=ledger.terms.job, policy=ledger.policy)
    yield ev.HeadMoved(head=theirs(ledger), previous_sha="an old commit")
    yield ev.BaseConflicted(sha="an old commit", base_sha="tip")
    yield ev.ChecksReported(sha="an old commit", checks=(_PASSED,))
    if ledger.head:
        yield ev.HeadMoved(head=Revision(ledger.head.sha, BASE), previous_sha=ledger.pushed)
    if ledger.head and (ledger.rest or ledger.judged or not ledger.is_pushed):
        yield ev.ChecksReported(sha=ledger.head.sha, checks=(_FAILED, _PASSED))
    if ledger.slot or ledger.rest:
        yield ev.SlotGranted()
    if not ledger.rest:
        yield plain(ledger)


def _working(ledger):
    return [
        ({"step": id, "attempt": task.attempt}, task.kind)
        for id, task in ledger.tasks.items()
        if not task.fault
    ]


def _turn(kind):
    """Steps usually end in this order. The reviewers that are alike share a place in it."""
    return "reviewer" if kind in ALIKE else kind


def _successes(ledger, in_turn):
    working = _working(ledger)
    first = min((_turn(kind) for _, kind in working), default=None)
    for report, kind in working:
        if (_turn(kind) == first) != in_turn:
            continue
        if kind == "push" and ledger.unsigned and ledger.policy.signs_commits:
            yield ev.StepFailed(**report, fault=_FAULTS["permanent"])
        else:
            yield ev.StepSucceeded(**report, result=results_of(kind, ledger)[0])


def _checks(ledger, reports):
    is_verifying = ledger.tasks.keys() and all(
        task.kind not in ("baseline", "fixer") for task in ledger.tasks.values()
    )
    if (
        ledger.is_pushed
        and not ledger.judged
        and (is_verifying or ledger.timers - _retries(ledger))
    ):
        yield from (ev.ChecksReported(sha=ledger.head.sha, checks=each) for each in reports)


def _retries(ledger):
    return {name for name in ledger.timers if name.startswith("retry-")}


def _usual(ledger):
    if ledger.rest:
        yield plain(ledger)
    elif not ledger.slot:
        yield ev.SlotGranted()
    elif not ledger.tasks:
        yield from _checks(ledger, [(_PASSED,)])
    elif _working(ledger):
        yield from _successes(ledger, in_turn=True)
    else:
        yield from (ev.TimerFired(timer=name) for name in sorted(_retries(ledger)))


def _out_of_turn(ledger):
    yield from _successes(ledger, in_turn=False)
    if ledger.tasks:
        yield from _checks(ledger, [(_PASSED,)])
    if _working(ledger):
        yield from (ev.TimerFired(timer=name) for name in sorted(_retries(ledger)))


def _other_results(ledger, of_judges):
    for report, kind in _working(ledger):
        if (kind in (*PANEL, "challenger")) == of_judges:
            yield from (ev.StepSucceeded(**report, result=r) for r in results_of(kind, ledger)[1:])


def _other_checks(ledger):
    yield from _checks(ledger, _CHECKS)
    yield from (ev.TimerFired(timer=name) for name in sorted(ledger.timers - _retries(ledger)))


def _faults(ledger):
    for report, _ in _working(ledger):
        yield ev.StepLost(**report)
        yield from (ev.StepFailed(**report, fault=fault) for fault in _FAULTS.values())


def _people(ledger):
    yield ev.Cancelled(actor="a")
    yield from (ev.Closed(what=gone.what) for gone in _GONE)
    yield ev.Refused(actor="a", approval=_APPROVAL, why="No.")
    yield ev.ApprovalNoted(actor="a", approval=_APPROVAL)
    yield ev.HeadMoved(head=theirs(ledger), previous_sha=ledger.pushed)
    if ledger.head:
        yield ev.BaseConflicted(sha=ledger.head.sha, base_sha="tip")


def _resumptions(ledger):
    yield ev.Resumed(job=f"job-{ledger.commits}", policy=ledger.policy)
    for policy in amendments(ledger.policy):
        yield ev.Resumed(job=ledger.terms.job, policy=policy)


_THEMES = {
    "usual": _usual,
    "order": _out_of_turn,
    "verdicts": partial(_other_results, of_judges=True),
    "results": partial(_other_results, of_judges=False),
    "checks": _other_checks,
    "faults": _faults,
    "people": _people,
    "resumptions": _resumptions,
}
