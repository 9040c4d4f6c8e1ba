"""What a person reads in the log and on the issue: each decision gives its true reason."""

from copy import replace

import pytest

from machinist_events import schema as ev
from machinist_events.issue import Check, Found, PullRequest
from machinist_events.steps import Change, CommandRun, Gone, Trial
from machinist_events.steps import Tested as Gated
from tests.core.table import ISSUE, PULL, Table, assigned, gated, policy, raised
from tests.core.test_rules import REMARK, THEIRS, checks, recovered


def reasons(table, kind, step=None):
    events = (e for e in table.log if isinstance(e, kind))
    return [e.reason for e in events if step is None or e.kind == step]


def test_a_round_says_why_its_commit_is_verified():
    table = assigned().play(until="fixer", gate=gated(1))
    table.finish("fixer", Change("Flaky.", None))
    table.tell(ev.HeadMoved(head=THEIRS, previous_sha=table.run.pushed_sha))
    assert reasons(table, ev.RoundOpened) == [
        "Commit 0000000 is new, and a verdict belongs to one commit.",
        "Commit 0000000 is unchanged, and is verified again.",
        "The branch is at eeeeeee, for which the log holds no verdict.",
    ]
    assert [each.number for each in table.run.rounds] == [1, 2, 3]
    assert reasons(table, ev.StepRequested, "push") == ["Commit 0000000 is not on GitHub yet."]
    assert set(reasons(table, ev.StepWithdrawn)) == {"The head or its tests have changed."}


def test_strikes_and_repairs_are_numbered_and_name_their_grounds():
    table = assigned().play(until="scribe", tests=raised(severity="minor"), gate=gated(1))
    assert reasons(table, ev.AllowanceGranted) == [
        "The assignment allows 2 repairs before a person is asked."
    ]
    assert reasons(table, ev.RoundStruck) == [f"Strike {n} of 3: a failing gate." for n in "123"]
    assert reasons(table, ev.StepRequested, "fixer") == [
        f"Repair {n} takes on a failing gate in round {n}." for n in "12"
    ]
    assert table.run.rest.reason == "After 2 repairs, none is left for a failing gate in round 3."


def test_a_strike_lists_all_its_grounds():
    table = assigned(expects_checks=True).play(tests=raised(), gate=gated(1))
    checks(table, "failed")
    assert reasons(table, ev.RoundStruck) == [
        "Strike 1 of 3: 1 standing blocker and a failing gate and 1 failing check."
    ]
    assert reasons(table, ev.StepRequested, "challenger") == ["1 finding must face a challenge."]


def test_a_strike_is_never_numbered_below_one_when_fewer_are_allowed_than_were_granted():
    table = assigned(strikes=5).play(until="gate")
    table.tell(ev.Resumed(job=None, policy=policy(strikes=2)))
    table.play(until="fixer", gate=gated(1))
    assert reasons(table, ev.RoundStruck) == ["Strike 1 of 2: a failing gate."]


@pytest.mark.parametrize(("exit_code", "told"), [(0, "pass"), (1, "already fail")])
def test_the_implementers_step_says_how_the_bases_tests_fare(exit_code, told):
    table = assigned().play(until="implementer", baseline=gated(exit_code))
    assert table.log[-1].reason == f"The plan is made, and the base's tests {told}."


def test_a_baseline_that_blocks_names_the_command_at_fault():
    runs = (CommandRun(command="a", exit_code=1), CommandRun(command="b", exit_code=127))
    assert assigned().play(baseline=Gated(Trial(runs=runs))).run.rest.reason == (
        "The test command `b` cannot start on the base commit."
    )
    assert assigned().play(baseline=gated(1, setup_failed=True)).run.rest.reason == (
        "The setup command `t` fails on the base commit."
    )


@pytest.mark.parametrize(("attempts", "times"), [(1, ""), (2, " 2 times")])
def test_a_step_that_is_given_up_says_how_often_it_failed(attempts, times):
    table = assigned(attempts_max=attempts)
    while table.fail("planner") and not table.run.rest:
        table.wake()
    assert table.run.rest.reason == f"The planner step failed{times}: C"


def test_a_wait_says_whether_it_costs_an_attempt():
    table = assigned()
    table.fail("planner")
    table.fail("baseline", "limit", pause_s=1000)
    assert reasons(table, ev.TimerSet) == [
        "The planner step failed attempt 1 of 3, which is no strike: C",
        "The baseline step pauses for 1000 s, using no attempt: C",
    ]


def test_checks_that_block_are_named_unless_none_could_be_read():
    table = assigned().play(until="gate")
    while table.working:
        table.finish(min(table.working))
    table.wake()
    assert table.run.rest.reason == "GitHub's checks could not be read."
    table.assign()
    both = (Check(name="slow", status="running"), Check(name="fast", status="passed"))
    table.tell(ev.ChecksReported(sha=table.run.head.sha, checks=both))
    table.wake()
    assert table.run.rest.reason == "GitHub's checks did not finish in time: slow."


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (ev.Closed(what="issue"), "The issue was closed."),
        (ev.Closed(what="branch"), "The branch was deleted."),
        (ev.Closed(what="pull request", merged_by="m"), "The pull request was merged by m."),
        (ev.Cancelled(actor="a"), "Cancelled by a."),
    ],
)
def test_work_that_is_stopped_says_what_stopped_it(event, reason):
    table = assigned().play(until="scribe")
    table.tell(event)
    assert table.run.rest.reason == reason


@pytest.mark.parametrize(
    ("conflict", "reason"),
    [
        ({"branch": "main"}, "the branch main, not machinist/issue-1."),
        ({"found": Found()}, "the branch machinist/issue-1, which no longer exists."),
        ({"pull_request": 9}, "pull request 9, but the branch has pull request 2."),
        ({"found": Found(head=THEIRS)}, "pull request 2, but the branch has none."),
    ],
)
def test_a_state_comment_that_disagrees_says_on_what(conflict, reason):
    assert recovered(**conflict).run.rest.reason == f"The state comment names {reason}"


def test_a_state_comment_that_cannot_be_read_is_a_question():
    table = Table()
    table.assign(ev.Recovered, bookmark=None, rested=None)
    assert table.run.rest.reason.startswith("The state comment was edited")
    assert table.run.repairs == 0


CLOSED = PullRequest(2, "pull", closed=True)
RIVAL = Found(rival_url="theirs")
UNPUSHED = {"branch": None, "pull_request": None}


@pytest.mark.parametrize(
    ("marks", "cause"),
    [
        ({"found": Found(head=THEIRS, pull=CLOSED)}, "closed"),
        ({"found": RIVAL, **UNPUSHED}, "conflict"),
        ({"found": RIVAL, "remarks": (REMARK,), **UNPUSHED}, None),
        ({"found": replace(RIVAL, head=THEIRS, pull=PULL)}, None),
        ({"found": Found(head=THEIRS, pull=PULL), **UNPUSHED}, None),
        ({"found": Found(pull=CLOSED), **UNPUSHED}, None),
    ],
)
def test_a_recovery_stops_only_for_a_closed_pull_request_or_a_rival_to_unstarted_work(marks, cause):
    rest = recovered(**marks).run.rest
    assert (rest and rest.cause) == cause


@pytest.mark.parametrize("is_planned", [False, True])
def test_a_rival_does_not_stop_work_that_has_begun(is_planned):
    table = assigned().play(until="implementer") if is_planned else recovered()
    table.tell(ev.Cancelled(actor="a"))
    table.assign(found=replace(RIVAL, head=table.run.head, pull=table.run.pull))
    assert table.working


@pytest.mark.parametrize("is_logged", [False, True])
def test_a_branch_that_was_deleted_with_its_pull_request_closed_is_a_fresh_start(is_logged):
    table = assigned().play(until="ready")
    table.finish("ready", Gone("pull request" if is_logged else "issue"))
    table.assign(issue=ISSUE, found=Found(pull=None if is_logged else CLOSED))
    assert (table.working, table.run.pull) == ({"planner", "baseline"}, None)
