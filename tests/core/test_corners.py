"""Where two rare things meet. The exhaustive check covers each kind; these name one of each."""

from copy import replace

import pytest

from machinist_events import schema as ev
from machinist_events.issue import Bookmark, Check, Found, Remark, Revision
from machinist_events.steps import REVIEWERS, Change, CommandRun, Conflicted, Gone, Overtaken, Trial
from machinist_events.steps import Tested as Gated
from tests.core.table import BASE, ISSUE, PULL, Table, assigned, gated, policy, raised
from tests.core.test_rules import REMARK, THEIRS, checks, recovered, rested

CANCEL = ev.Cancelled(actor="a")
CLOSED = replace(PULL, closed=True)
ANOTHER = Revision("f" * 40, BASE)


def on_github(table, **more):
    return Found(**{"head": Revision(table.run.pushed_sha, BASE), "pull": PULL} | more)


def reworked(**changes):
    """Ready, then changed as a writer asked, in a commit that has yet to be pushed."""
    table = assigned(**changes).play()
    table.assign(remarks=(REMARK,))
    table.finish("fixer")
    return table


@pytest.mark.parametrize("status", ["passed", "failed"])
def test_a_rounds_timers_end_with_it(status):
    table = assigned(expects_checks=True).play()
    assert table.run.timers
    checks(table, status)
    assert not table.run.timers


def test_a_steps_timer_ends_with_it():
    table = assigned().play(until="gate")
    table.fail("gate")
    table.finish("push", Overtaken(THEIRS))
    assert not table.run.timers


def test_a_timer_of_an_earlier_assignment_does_not_cut_the_wait_short():
    table = assigned().play(until="gate")
    while table.working:
        table.finish(min(table.working))
    [deadline] = table.run.timers
    table.tell(CANCEL)
    table.assign()
    assert table.run.timers
    assert table.tell(ev.TimerFired(timer=deadline)) is None


def test_checks_that_were_read_before_the_push_do_not_count():
    table = assigned().play(until="gate")
    assert table.tell(ev.ChecksReported(sha=table.run.head.sha, checks=())) is None


def test_nothing_wakes_a_ready_issue_whose_pull_request_was_merged():
    table = assigned().play()
    ours = table.run.pushed_sha
    table.tell(ev.Closed(what="pull request", merged_by="m"))
    assert table.tell(ev.HeadMoved(head=THEIRS, previous_sha=ours)) is None
    assert table.tell(ev.BaseConflicted(sha=ours, base_sha="c")) is None


def test_other_tests_do_not_hide_a_conflict():
    table = assigned().play(until="ready")
    table.finish("ready", Conflicted("c"))
    table.tell(ev.Resumed(job=None, policy=policy(test=("other",))))
    table.finish("baseline")
    assert (table.working, table.run.conflict_sha) == ({"fixer"}, "c")


def test_a_conflict_of_the_branch_costs_no_repair_once_an_unpushed_commit_has_merged():
    table = assigned().play(until="ready")
    table.finish("ready", Conflicted("c"))
    table.finish("fixer")
    table.tell(CANCEL)
    table.assign(found=on_github(table, conflict_sha="c"))
    assert "push" in table.working


def test_an_unsigned_commit_is_made_again_even_if_the_key_came_with_a_resumed_run():
    table, signing = assigned().play(until="push"), policy(signs_commits=True)
    table.tell(ev.Resumed(job=None, policy=signing))
    table.fail("push", "permanent")
    table.assign(policy=signing)
    assert table.working == {"implementer"}


def test_a_writers_request_is_owed_again_when_the_commit_that_met_it_expires():
    table = reworked()
    table.tell(CANCEL)
    table.assign(found=on_github(table, bundle_expired=True))
    assert table.working == {"fixer"}


def test_a_writers_request_is_owed_again_when_a_push_overtakes_the_commit_that_met_it():
    table = reworked()
    table.finish("push", Overtaken(THEIRS))
    assert table.working == {"fixer"}

    table = reworked(strikes=2)
    table.finish("push", Overtaken(THEIRS))
    assert rested(table) == ("needs-human", "strikes")


def test_a_writers_request_that_needs_no_change_is_met():
    table = assigned().play()
    table.assign(remarks=(REMARK,))
    table.finish("fixer", Change("It already does.", None))
    table.tell(ev.HeadMoved(head=THEIRS, previous_sha=table.run.pushed_sha))
    assert "gate" in table.working


def test_a_reworded_issue_whose_commit_expired_is_planned_again():
    table = assigned().play(until="push")
    table.tell(CANCEL)
    table.assign(issue=replace(ISSUE, body="Reworded."), found=Found(bundle_expired=True))
    assert table.working == {"planner"}


def test_a_head_that_passed_gets_a_pull_request_again_if_its_own_has_vanished():
    table = assigned().play()
    table.assign(found=on_github(table, pull=None))
    assert table.working == {"open"}


def test_repairs_that_another_machine_made_are_counted():
    table = assigned().play(gate=gated(1))
    table.assign(found=Found(head=THEIRS, pull=PULL, repairs=4))
    assert (table.run.repairs, table.run.repairs_max) == (4, 6)


@pytest.mark.parametrize(("in_review", "following"), [(True, "fixer"), (False, "gate")])
def test_a_review_of_a_blocked_issue_asks_for_more_with_or_without_the_log(in_review, following):
    remarks = (replace(REMARK, in_review=in_review),)
    kept = assigned().play(until="gate")
    kept.finish("push")
    kept.fail("gate", "permanent")
    kept.assign(remarks=remarks)
    lost = recovered(rested="blocked", remarks=remarks)
    lost.finish("baseline")
    assert following in kept.working & lost.working


def test_what_was_said_during_interrupted_work_is_news_to_the_next_assignment():
    table = recovered(remarks=(REMARK,)).play()
    assert (rested(table), table.run.repairs) == (("ready-for-review", "ready"), 0)
    table.assign(remarks=(REMARK,))
    assert table.working == {"fixer"}


def test_the_back_off_doubles_up_to_a_minute():
    table, waits_ms = assigned(attempts_max=9), []
    for _ in range(8):
        waits_ms.append(table.fail("planner")[0].wake_at_ms - table.now_ms)
        table.wake()
    assert waits_ms == [1000, 2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]


def test_a_push_that_landed_unreported_keeps_its_verdicts():
    table = assigned().play(until="push")
    table.finish("gate")
    table.tell(CANCEL)
    table.assign(found=Found(head=Revision(table.run.head.sha, BASE)))
    assert table.working == {"open", *REVIEWERS}


def test_a_commit_that_is_not_pushed_is_kept_unless_it_lacks_a_signature_that_is_now_due():
    signing = policy(signs_commits=True)
    table = assigned().play(until="scribe")
    table.tell(ev.Resumed(job=None, policy=signing))
    table.play().assign(policy=signing, remarks=(REMARK,))
    table.finish("fixer")
    table.tell(CANCEL)
    table.assign(policy=signing)
    assert "push" in table.working


def test_a_signed_commit_on_top_of_an_unsigned_one_is_made_again():
    table = assigned(push_starts_ci=True)
    table.play(until="fixer", security=raised("reviewer.security"))
    signing = replace(table.policy, signs_commits=True)
    table.tell(ev.Resumed(job=None, policy=signing))
    table.finish("fixer")
    table.tell(CANCEL)
    table.assign(policy=signing)
    assert table.working == {"implementer"}


def test_a_writers_request_outlasts_a_moved_head_until_it_is_pushed():
    table = assigned().play()
    table.assign(remarks=(REMARK,))
    table.tell(ev.HeadMoved(head=THEIRS, previous_sha=table.run.pushed_sha))
    table.tell(CANCEL)
    table.assign()
    assert table.working == {"fixer"}
    table.play(until="scribe").tell(ev.HeadMoved(head=ANOTHER, previous_sha=table.run.pushed_sha))
    assert "gate" in table.working


def test_a_writers_request_is_owed_again_when_two_unpushed_commits_are_overtaken():
    table = reworked(push_starts_ci=True, strikes=4)
    table.play(until="fixer", security=raised("reviewer.security")).finish("fixer")
    table.tell(ev.HeadMoved(head=THEIRS, previous_sha=table.run.pushed_sha))
    assert table.working == {"fixer"}


def test_a_writers_request_of_a_commit_that_expired_is_planned_for():
    table = assigned().play(until="push")
    table.tell(CANCEL)
    table.assign(remarks=(REMARK,))
    table.tell(CANCEL)
    table.assign(remarks=(REMARK,), found=Found(bundle_expired=True))
    assert table.working == {"planner"}
    assert table.play().run.repairs == 0


@pytest.mark.parametrize(
    ("terms", "following"),
    [
        ({"base_sha": "c"}, "baseline"),
        ({"issue": replace(ISSUE, title="Retitled")}, "planner"),
        ({"remarks": (REMARK,)}, "implementer"),
    ],
)
def test_before_there_is_a_head_only_the_groundwork_that_is_out_of_date_is_redone(terms, following):
    table = assigned().play(until="implementer")
    table.tell(CANCEL)
    table.assign(**terms)
    assert table.working == {following}


def test_a_head_keeps_its_baseline_when_the_base_moves():
    table = assigned().play(until="gate")
    table.tell(CANCEL)
    table.assign(base_sha="c")
    assert "gate" in table.working


def test_the_closed_pull_request_of_a_deleted_branch_is_not_taken_up():
    table = Table()
    for _ in range(2):
        table.assign(found=Found(pull=CLOSED))
        assert (table.working, table.run.pull) == ({"planner", "baseline"}, None)
        table.tell(CANCEL)


def test_a_closed_pull_request_stops_an_issue_that_had_no_head():
    table = assigned()
    table.tell(CANCEL)
    table.assign(found=Found(head=THEIRS, pull=CLOSED))
    assert rested(table) == ("needs-human", "closed")


@pytest.mark.parametrize(("strikes", "repairs", "repairs_max"), [(1, 0, 0), (1, 1, 1), (2, 1, 1)])
def test_recovering_interrupted_work_grants_nothing_under_few_strikes(
    strikes, repairs, repairs_max
):
    assert recovered(repairs, strikes=strikes).run.repairs_max == repairs_max


@pytest.mark.parametrize("label", [None, "needs-human"])
def test_with_no_head_a_recovery_hands_new_remarks_to_the_planner(label):
    unstarted = {"branch": None, "pull_request": None, "found": Found()}
    table = recovered(rested=label, remarks=(REMARK,), **unstarted)
    assert (table.run.remarks, table.play().run.repairs) == ((REMARK,), 0)


def test_a_ready_issue_whose_branch_moved_or_vanished_is_news():
    for found, phase in [(Found(head=THEIRS, pull=PULL), "verifying"), (Found(), "needs-human")]:
        table = assigned().play()
        table.assign(found=found)
        assert table.run.phase == phase


def test_a_retry_does_not_make_it_forget_that_the_checks_had_their_time():
    table = assigned(expects_checks=True).play(until="gate")
    table.finish("push")
    table.finish("open")
    table.wake()
    table.fail("gate")
    table.wake()
    assert table.play(until="scribe").working == {"scribe"}


def test_a_push_is_withdrawn_once_it_would_start_ci_unreviewed():
    table = assigned().play(until="push")
    table.tell(ev.Resumed(job=None, policy=policy(push_starts_ci=True)))
    assert table.working == {"gate", *REVIEWERS}


def test_attempts_are_numbered_from_one_and_leave_no_timer_behind():
    table, attempts = assigned(), []
    for _ in range(2):
        attempts.append(table.report("planner")["attempt"])
        table.fail("planner")
        table.wake()
    assert (attempts, table.run.elapsed) == ([1, 2], frozenset())


def test_an_attempt_under_way_may_finish_though_fewer_are_now_allowed():
    table = assigned()
    table.fail("planner")
    table.wake()
    table.tell(ev.Resumed(job=None, policy=policy(attempts_max=1)))
    assert "planner" in table.working


def test_a_signed_commit_that_is_not_pushed_is_kept():
    table = assigned(signs_commits=True).play(until="push")
    table.tell(CANCEL)
    table.assign()
    assert "push" in table.working


def test_with_one_strike_an_assignment_of_work_that_exists_still_allows_a_repair():
    table = assigned(strikes=1).play()
    table.assign(found=on_github(table, head=THEIRS))
    assert table.play(gate=gated(1)).run.repairs == 1
    assert recovered(rested="needs-human", remarks=(REMARK,), strikes=1).play().run.repairs == 1


def test_the_checks_time_to_start_runs_from_when_the_commit_is_in_a_pull_request():
    table = assigned(expects_checks=True).play(until="open")
    assert not table.run.timers
    checks(table.play(), "failed")
    table.finish("fixer")
    assert not table.run.timers
    table.play()
    assert set(table.run.timers) == {"checks-grace-2-run_0", "checks-deadline-2-run_0"}


def test_one_check_that_has_not_started_gets_its_time_though_another_has_passed():
    table = assigned(expects_checks=True).play()
    both = (Check(name="a", status="passed"), Check(name="b", status="not-started"))
    table.tell(ev.ChecksReported(sha=table.run.head.sha, checks=both))
    assert not table.working


def test_a_merge_that_the_publisher_finds_names_who_merged():
    table = assigned().play(until="ready")
    table.finish("ready", Gone("pull request", merged_by="maintainer"))
    assert table.run.rest.reason == "The pull request was merged by maintainer."


def test_of_several_setup_commands_the_one_that_failed_is_named():
    runs = (CommandRun(command="fine", exit_code=0), CommandRun(command="broken", exit_code=1))
    table = assigned()
    table.finish("baseline", Gated(Trial(runs=runs, setup_failed=True)))
    assert table.run.rest.reason == "The setup command `broken` fails on the base commit."


def test_interrupted_work_keeps_the_last_remark_that_it_heard_and_no_later_one():
    heard, later = (Remark(id=id, author="writer", body="b") for id in "12")
    bookmark = Bookmark(
        branch=None, pull_request=None, repairs=0, last_heard=heard.position, log_head=""
    )
    found, table = Found(head=Revision("a" * 40, BASE)), Table()
    table.assign(ev.Recovered, bookmark=bookmark, rested=None, found=found, remarks=(heard, later))
    assert table.run.remarks == (heard,)
