"""The pipeline's rules, one scenario each, against the pure state machine."""

from copy import replace

import pytest

from machinist_events import schema as ev
from machinist_events.issue import Bookmark, Check, Found, PullRequest, Remark, Revision
from machinist_events.steps import (
    REVIEWERS,
    Challenge,
    Change,
    Conflicted,
    Overtaken,
    Question,
    Review,
)
from machinist_orchestrator.core.admit import may_tell
from tests.core.table import BASE, ISSUE, PULL, Table, assigned, gated, policy, raised, ruled

THEIRS = Revision("e" * 40, BASE)
REMARK = Remark(id="1", author="maintainer", body="More, please.")


def rested(table):
    return table.run.rest and (table.run.rest.outcome, table.run.rest.cause)


def checks(table, status, **more):
    reported = (Check(name="ci", status=status, **more),)
    return table.tell(ev.ChecksReported(sha=table.run.head.sha, checks=reported))


def recovered(repairs=0, rested=None, remarks=(), found=None, strikes=3, **marks):
    table = Table(strikes=strikes)
    fields = {"branch": ISSUE.branch, "pull_request": 2, "repairs": repairs, "log_head": "h"}
    found = found or Found(head=THEIRS, pull=PULL)
    bookmark = Bookmark(**fields | marks)
    table.assign(ev.Recovered, bookmark=bookmark, rested=rested, remarks=remarks, found=found)
    return table


def test_the_steps_come_in_waves():
    table, waves = assigned(), []
    while wave := table.working:
        waves.append((table.run.phase, wave))
        for kind in wave:
            table.finish(kind)
        if table.run.awaits_checks:
            checks(table, "passed")
    assert waves == [
        ("planning", {"planner", "baseline"}),
        ("building", {"implementer"}),
        ("verifying", {*REVIEWERS, "gate", "push"}),
        ("verifying", {"open"}),
        ("verifying", {"scribe"}),
        ("verifying", {"ready"}),
    ]
    assert rested(table) == ("ready-for-review", "ready")
    assert isinstance(table.log[-1], ev.Sealed)


@pytest.mark.parametrize(
    ("results", "following"),
    [
        ({"tests": raised(), "challenger": ruled("confirmed")}, "fixer"),
        ({"tests": raised(), "challenger": Challenge(())}, "fixer"),
        ({"tests": raised(), "challenger": ruled("refuted", "another")}, "fixer"),
        ({"tests": raised(), "challenger": ruled("refuted")}, "scribe"),
        ({"tests": raised(severity="major"), "challenger": ruled("confirmed")}, "scribe"),
        ({"gate": gated(1)}, "fixer"),
        ({"gate": gated(None)}, "fixer"),
        ({"gate": replace(gated(), findings=raised("gate").findings)}, "fixer"),
        ({"gate": replace(gated(), new_tests=gated().trial), "baseline": gated(1)}, "scribe"),
    ],
)
def test_only_a_standing_blocker_or_a_red_gate_is_a_strike(results, following):
    assert assigned().play(until=following, **results).working == {following}


@pytest.mark.parametrize("strikes", [1, 2, 3, 5])
def test_the_last_strike_goes_to_a_person_and_only_an_assignment_grants_more(strikes):
    table = assigned(strikes=strikes).play(gate=gated(1))
    assert (rested(table), table.run.repairs) == (("needs-human", "strikes"), strikes - 1)
    assert table.tell(ev.SlotGranted()) is None
    table.assign()
    table.play(gate=gated(1))
    assert table.run.repairs == strikes - 1 + max(1, strikes - 1)


def test_an_assignment_of_a_working_issue_grants_nothing():
    assert assigned().play(until="fixer", gate=gated(1)).assign() is None


def test_a_ready_issue_moves_only_for_something_new():
    table = Table()
    table.assign(remarks=(REMARK,))
    assert table.play().assign(remarks=(REMARK,), policy=policy(strikes=9)) is None
    table.assign(remarks=(replace(REMARK, body="Edited."),))
    assert (table.working, table.run.phase) == ({"fixer"}, "building")
    table.play().assign(issue=replace(ISSUE, body="Reworded."))
    assert table.working == {"fixer"}


def test_faults_are_retried_with_back_off_then_block_and_never_strike():
    table = assigned().play(until="gate")
    assert table.fail("gate")[0].wake_at_ms == 1000
    table.wake()
    assert table.tell(ev.StepLost(**table.report("gate")))[0].wake_at_ms == 3000
    assert {step.fault.kind for step in table.run.steps if step.fault} == {"transient"}
    table.wake()
    table.finish("reviewer.style")
    table.fail("gate")
    assert (rested(table), table.run.steps) == (("blocked", "fault"), ())
    assert table.run.round.outcome == "open"

    table.assign(remarks=(REMARK,))
    assert table.working == {"gate", "push", *REVIEWERS} - {"reviewer.style"}


def test_a_permanent_fault_blocks_at_once():
    table = assigned()
    table.fail("planner", "permanent")
    assert table.run.rest.next_action == "R. Then run or approve it again."


def test_a_rate_limit_is_a_pause_that_uses_no_attempt():
    table = assigned()
    for _ in range(10):
        assert table.fail("planner", "limit", pause_s=90)[0].wake_at_ms == table.now_ms + 90_000
        table.wake()
    assert rested(table.play()) == ("ready-for-review", "ready")


def test_a_late_result_of_a_lost_attempt_changes_nothing():
    table = assigned()
    late = ev.StepSucceeded(**table.report("planner"), result=table.usual("planner"))
    table.tell(ev.StepLost(**table.report("planner")))
    assert table.tell(late) is None
    table.wake()
    assert table.tell(late) is None


def test_a_worker_reports_only_on_its_own_steps_and_only_in_their_terms():
    table = assigned().play(until="gate")
    verdict = ev.StepSucceeded(**table.report("gate"), result=gated())
    callers = ("agent-runner", "gate", "publisher", "intake")
    assert [each for each in callers if may_tell(each, table.run, verdict)] == ["gate"]
    assert not may_tell("agent-runner", table.run, ev.Cancelled(actor="a"))
    assert table.finish("reviewer.style", gated()) is None


@pytest.mark.parametrize("baseline", [gated(1, setup_failed=True), gated(127), gated(126)])
def test_a_baseline_that_cannot_run_blocks_before_the_implementer(baseline):
    table = assigned().play(baseline=baseline)
    assert (rested(table), table.run.head) == (("blocked", "baseline"), None)
    table.assign()
    assert "baseline" in table.working


def test_a_moved_head_voids_every_verdict_even_after_ready():
    table = assigned().play()
    ours = table.run.pushed_sha
    assert table.tell(ev.HeadMoved(head=THEIRS, previous_sha=None)) is None, "a stale look"
    table.tell(ev.HeadMoved(head=THEIRS, previous_sha=ours))
    table.tell(ev.SlotGranted())
    assert (table.working, table.run.prose) == ({*REVIEWERS, "gate"}, None)


def test_a_result_for_the_old_head_does_not_count_for_the_new():
    table = assigned().play(until="gate")
    old = ev.StepSucceeded(**table.report("gate"), result=gated())
    table.finish("push", Overtaken(THEIRS))
    assert table.tell(old) is None
    assert table.run.round.sha == THEIRS.sha


def test_our_own_push_is_not_a_moved_head():
    table = assigned().play(until="push")
    ours = Revision(table.run.head.sha, BASE)
    assert table.tell(ev.HeadMoved(head=ours, previous_sha=None)) is None


def test_a_fixer_that_changes_nothing_uses_a_repair_and_is_verified_again():
    table = assigned().play(until="fixer", gate=gated(1))
    table.finish("fixer", Change("Flaky.", None))
    assert (table.working, table.run.repairs) == ({*REVIEWERS, "gate"}, 1)


@pytest.mark.parametrize("result", [Question("Why?"), Change("Done already.", None)])
def test_an_implementer_with_a_question_or_no_change_goes_to_a_person(result):
    table = assigned().play(implementer=result)
    assert rested(table) == ("needs-human", "question")
    table.assign()
    assert table.working == {"implementer"}


def test_other_tests_void_the_round():
    table = assigned().play(until="scribe")
    table.tell(ev.Resumed(job=None, policy=policy(test=("other",))))
    assert table.working == {"baseline"}
    assert table.play(until="gate").run.round.number == 2


@pytest.mark.parametrize(("verdict", "pushed"), [("refuted", True), ("confirmed", False)])
def test_a_push_that_starts_ci_waits_for_the_security_review(verdict, pushed):
    table = assigned(push_starts_ci=True).play(until="gate")
    assert "push" not in table.working
    challenge = ruled(verdict, "reviewer.security")
    table.play(
        until="scribe" if pushed else "fixer",
        security=raised("reviewer.security"),
        challenger=challenge,
    )
    assert table.run.is_pushed == pushed


def test_a_clean_security_review_releases_the_push_at_once():
    table = assigned(push_starts_ci=True).play(until="gate")
    table.finish("reviewer.security", Review(()))
    assert "push" in table.working


@pytest.mark.parametrize(
    ("status", "more", "following"),
    [
        ("passed", {}, "scribe"),
        ("failed", {}, "fixer"),
        ("failed", {"fails_on_base": True}, "scribe"),
    ],
)
def test_a_failing_check_is_a_strike_unless_the_base_fails_it_too(status, more, following):
    table = assigned(expects_checks=True).play()
    assert (table.working, table.run.phase) == (set(), "verifying")
    checks(table, status, **more)
    assert table.working == {following}


def test_a_check_that_never_starts_does_not_stop_ready():
    table = assigned(expects_checks=True).play()
    checks(table, "not-started")
    table.wake()
    assert table.working == {"scribe"}


def test_a_check_that_never_ends_blocks():
    table = assigned(expects_checks=True).play()
    checks(table, "running")
    table.wake()
    assert table.run.rest is None
    table.wake()
    assert (rested(table), table.run.elapsed) == (("blocked", "checks"), frozenset())


@pytest.mark.parametrize(
    "event", [ev.Closed(what="issue"), ev.Closed(what="pull request"), ev.Cancelled(actor="a")]
)
def test_closing_or_cancelling_withdraws_every_step(event):
    table = assigned().play(until="scribe")
    kinds = [type(decision) for decision in table.tell(event)]
    assert kinds == [ev.StepWithdrawn, ev.Rested, ev.Sealed]
    assert table.run.phase == "needs-human"


def test_a_merge_after_ready_is_recorded_and_sealed():
    table = assigned().play()
    assert [type(d) for d in table.tell(ev.Closed(what="pull request", merged_by="m"))] == [
        ev.Sealed
    ]
    assert (table.run.phase, table.run.halt) == ("ready-for-review", None)


@pytest.mark.parametrize(
    ("repairs", "label", "repairs_max"),
    [(0, None, 2), (1, None, 2), (2, None, 2), (3, None, 4), (2, "needs-human", 4)],
)
def test_recovery_keeps_the_count_and_grants_only_to_a_resting_issue(repairs, label, repairs_max):
    table = recovered(repairs, label).play(until="gate")
    assert table.working == {*REVIEWERS, "gate"}
    assert table.play(gate=gated(1)).run.repairs == repairs_max


def test_recovery_hands_new_remarks_to_the_fixer():
    assert recovered(rested="ready-for-review", remarks=(REMARK,)).play(until="fixer").working == {
        "fixer"
    }


@pytest.mark.parametrize(
    "conflict",
    [{"branch": "main"}, {"pull_request": 9}, {"found": Found()}, {"found": Found(head=THEIRS)}],
)
def test_a_state_comment_that_disagrees_with_github_is_one_question(conflict):
    table = recovered(**conflict)
    assert rested(table) == ("needs-human", "conflict")
    table.assign()
    assert rested(table.play()) == ("ready-for-review", "ready")


def test_a_branch_that_nothing_records_is_a_question():
    table = Table()
    table.assign(found=Found(head=THEIRS))
    assert rested(table) == ("needs-human", "conflict")


def test_a_vanished_branch_is_a_question_and_then_a_fresh_start_that_keeps_the_count():
    table = assigned().play(gate=gated(1))
    table.assign(found=Found())
    assert rested(table) == ("needs-human", "conflict")
    table.assign()
    assert (table.working, table.run.repairs) == ({"planner", "baseline"}, 2)


def test_a_closed_pull_request_is_never_replaced_unasked():
    table = assigned().play()
    closed = Found(head=table.run.head, pull=PullRequest(2, "pull", closed=True))
    for _ in range(2):
        table.assign(found=closed)
        assert rested(table) == ("needs-human", "closed")


def test_a_rival_pull_request_holds_the_work_until_a_writer_speaks():
    table, found = Table(), Found(rival_url="theirs")
    for _ in range(2):
        table.assign(found=found)
        assert rested(table) == ("needs-human", "conflict")
    table.assign(found=found, remarks=(REMARK,))
    assert "planner" in table.working


def test_a_conflict_goes_to_the_fixer_within_the_allowance_even_after_ready():
    table = assigned(strikes=2).play(until="ready")
    table.finish("ready", Conflicted("c"))
    assert (table.working, table.run.phase, table.run.prose) == ({"fixer"}, "building", None)
    assert (rested(table.play()), len(table.run.rounds)) == (("ready-for-review", "ready"), 2)

    table.tell(ev.BaseConflicted(sha=table.run.head.sha, base_sha="d"))
    table.tell(ev.SlotGranted())
    assert rested(table) == ("needs-human", "conflict")


def test_a_ready_issue_is_verified_again_under_other_tests():
    table = assigned().play()
    table.assign(policy=policy(test=("other",)))
    assert table.play(until="gate").run.round.number == 2


def test_the_repair_count_survives_in_the_branch_when_the_comment_is_lowered_or_gone():
    found, table = Found(head=THEIRS, pull=PULL, repairs=2), Table()
    table.assign(found=found)
    assert table.run.repairs == recovered(repairs=0, found=found).run.repairs == 2


def test_a_remark_is_new_to_a_recovery_only_if_the_lost_log_had_not_heard_it():
    table = recovered(rested="ready-for-review", remarks=(REMARK,), last_heard=REMARK.position)
    assert table.play().run.repairs == 0


def test_an_unsigned_commit_is_made_again_once_there_is_a_key():
    table = assigned().play(until="push")
    table.fail("push", "permanent")
    table.assign(policy=policy(signs_commits=True))
    assert table.working == {"implementer"}
