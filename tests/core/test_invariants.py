"""Whatever happens, and in whatever order, the state machine keeps its promises."""

import random

import pytest

from machinist_events import schema as ev
from machinist_events.issue import Check, Remark, Revision
from machinist_events.steps import REVIEWERS, Change, Conflicted, Gone, Overtaken, Question
from tests.core.table import BASE, assigned, gated, policy, raised, ruled


def surprise(kind, chance, theirs):
    if kind in REVIEWERS:
        return raised(kind, chance.choice(["blocker", "minor"]))
    return chance.choice(
        {
            "planner": [Question("?")],
            "implementer": [Question("?"), Change("", None)],
            "fixer": [Question("?"), Change("", None)],
            "challenger": [ruled("refuted", each) for each in REVIEWERS],
            "baseline": [gated(1), gated(127)],
            "gate": [gated(1)],
            "push": [Overtaken(theirs), Gone("branch")],
            "ready": [Overtaken(theirs), Gone("issue"), Conflicted("c")],
        }.get(kind, [None])
    )


def move(table, chance):
    run, roll = table.run, chance.random()
    theirs = Revision(f"e{len(table.log):039}", BASE)
    if roll < 0.06:
        check = Check(name="ci", status=chance.choice(["passed", "failed", "running"]))
        outside = [
            ev.HeadMoved(head=theirs, previous_sha=run.pushed_sha),
            ev.ChecksReported(sha=run.revision.sha, checks=(check,)),
            ev.BaseConflicted(sha=run.revision.sha, base_sha="c"),
            ev.Resumed(job=None, policy=policy(test=(chance.choice("tu"),))),
            ev.Closed(what="issue"),
            ev.Cancelled(actor="a"),
        ]
        table.tell(chance.choice(outside))
        table.tell(ev.SlotGranted())
    elif run.rest:
        said = (Remark(id=str(roll), author="a", body="b"),) if roll < 0.5 else ()
        table.assign(remarks=said)
    elif run.awaits_checks and run.round.checks is None:
        table.tell(ev.ChecksReported(sha=run.head.sha, checks=()))
    elif run.timers and (roll < 0.2 or not table.working):
        table.wake()
    else:
        kind = chance.choice(sorted(table.working))
        if roll > 0.92:
            table.fail(kind, chance.choice(["transient", "transient", "limit", "permanent"]))
        else:
            table.finish(kind, surprise(kind, chance, theirs) if roll > 0.75 else None)


@pytest.mark.parametrize("expects_checks", [False, True])
@pytest.mark.parametrize("push_starts_ci", [False, True])
def test_ready_means_this_very_commit_passed_and_nothing_is_ever_stuck(
    push_starts_ci, expects_checks
):
    phases = set()
    for seed in range(40):
        chance = random.Random(seed)
        table = assigned(push_starts_ci=push_starts_ci, expects_checks=expects_checks)
        for _ in range(120):
            move(table, chance)
            run = table.run
            phases.add(run.phase)
            assert run.repairs <= run.repairs_max, seed
            if run.rest:
                assert (run.steps, run.sealed) == ((), True), seed
            else:
                assert table.working or run.timers, seed
            if run.phase == "ready-for-review":
                assert run.round.sha == run.head.sha == run.pushed_sha, seed
                assert set(REVIEWERS) <= run.round.reviews.keys(), seed
                assert run.round.gate.trial.passed, seed
                assert (run.conflict_sha, run.round.checks is None) == (None, False), seed
                assert (run.round.blockers, run.round.failed_checks) == ((), ()), seed
        assert table.reloaded() == table.run, seed
    assert len(phases) == 6
