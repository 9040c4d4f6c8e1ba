"""What must hold of the state under test, by the ledger's account. The ledger checks decisions."""

import msgspec
from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.status import Status
from machinist_orchestrator.core.admit import accepts, ruling_in
from machinist_orchestrator.core.decide import decide
from machinist_orchestrator.core.evolve import fold
from tests.model.ledger import promise
from tests.model.world import noise

_DECODER = msgspec.json.Decoder(list[ev.Event])


def check_commit(before, commit, run, ledger):
    told = commit[0]
    promise(fold(before, commit) == run, "a replay gives the same state")
    if isinstance(told, ev.Refused | ev.ApprovalNoted):
        promise(ruling_in(told), "the shell can tell a repeated approval by its ruling")
        is_same = run == replace(before, sealed_ms=run.sealed_ms)
        promise(is_same, "a refused or needless approval changes nothing")
    else:
        promise(not accepts(run, told), "a repeated input changes nothing")
    seals = [event for event in commit if isinstance(event, ev.Sealed)]
    promise(seals == (commit[-1:] if ledger.rest else []), "a commit at rest ends in its seal")
    promise(run.repairs == ledger.repairs, "each repair counts once, and the count never falls")
    left = run.repairs_max - run.repairs
    promise(0 <= left <= ledger.repairs_left, "there are never more repairs than were granted")
    head = run.head and run.head.sha, run.pushed_sha, run.pull
    shown = ledger.head and ledger.head.sha, ledger.pushed, ledger.pull
    promise(head == shown, "the head, the branch and the pull request are as last reported")
    promise(run.timers.keys() == ledger.timers, "no timer outlives its step or its round")
    promise(run.has_slot == ledger.slot, "a slot is held from its grant to the next rest")
    promise((run.conflict_sha is not None) == ledger.conflict, "a conflict is of one commit")
    _check_work(ledger)


def check_state(before, commit, run, ledger):
    stamped = [replace(event, seq=1, at_ms=commit[0].at_ms, prev="a hash") for event in commit]
    reloaded = fold(before, _DECODER.decode(msgspec.json.encode(stamped)))
    promise(reloaded == run, "the stored bytes give the same state")
    promise(decide(run, commit[0].at_ms + 1) == ([], run), "a restart repeats no decision")
    for event in noise(ledger):
        if accepts(run, event):
            promise(False, f"what is stale or out of place changes nothing: {event}")
    status = Status.of(run)
    promise(status.label == _label(ledger), "the one lifecycle label says what is happening")
    is_approved = ledger.judged == "passed" and not ledger.wants_repair
    promise((status.review == "approved") == is_approved, "only a commit that passed is approved")
    is_idle = ledger.slot and not ledger.tasks
    promise(run.awaits_checks == is_idle, "GitHub's checks are read when nothing else is left")


def _check_work(ledger):
    if ledger.slot:
        promise(ledger.tasks or ledger.timers, "with a slot, a step is open or a timer is set")
    if ledger.pull and ledger.pull.closed:
        promise(ledger.rest, "a closed pull request stops the work")
    subject = ledger.subject
    for id, task in ledger.tasks.items():
        promise(task.saw == subject, "no step goes on with an old commit or old tests")
        if task.fault:
            promise(f"retry-{id}-{task.attempt}" in ledger.timers, "a failed step has its timer")
        if task.kind == "push" and ledger.policy.push_starts_ci:
            security = "reviewer.security"
            is_cleared = security in ledger.seen and security not in ledger.blocked_by
            promise(is_cleared, "a push that starts CI waits for the security review")


def _label(ledger):
    kinds = {task.kind for task in ledger.tasks.values()}
    if ledger.rest or not ledger.slot:
        phase = ledger.rest or "queued"
    elif ledger.head is None:
        phase = "building" if "implementer" in kinds else "planning"
    else:
        phase = "building" if ledger.wants_repair else "verifying"
    return f"machinist:{phase}"
