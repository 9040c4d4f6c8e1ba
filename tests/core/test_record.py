"""What the state carries for the other services, though no decision turns on it."""

from copy import replace

import pytest

from machinist_events import schema as ev
from machinist_events.faults import Fault
from machinist_events.issue import Approval, Ruling
from machinist_events.steps import Change, Provenance, Question
from machinist_events.usage import Tokens
from machinist_orchestrator.core.admit import may_tell, ruling_in
from tests.core.table import BASE, ISSUE, Table, assigned, gated, policy, raised, ruled
from tests.core.test_rules import REMARK, THEIRS

APPROVAL = Approval("1", "machinist:requested")
CANCEL = ev.Cancelled(actor="a")


def finish_with(table, kind, **provenance):
    result, made_by = table.usual(kind), Provenance(**provenance)
    table.tell(ev.StepSucceeded(**table.report(kind), result=result, provenance=made_by))


def test_each_assignment_brings_its_own_terms():
    table = Table()
    for n in (1, 2):
        terms = {
            "run_id": f"run-{n}",
            "job": f"job-{n}",
            "priority": n,
            "issue": replace(ISSUE, title=f"Title {n}"),
            "base_branch": f"branch-{n}",
            "base_sha": f"sha-{n}",
            "caveats": (f"caveat {n}",),
            "remarks": (REMARK, replace(REMARK, id="2"))[:n],
        }
        table.now_ms = n
        table.assign(**terms)
        assert {name: getattr(table.run, name) for name in terms} == terms
        assert (table.run.since_ms, table.run.sealed_ms) == (n, 10 * (n - 1))
        table.now_ms = 10 * n
        table.tell(CANCEL)
        assert (table.run.since_ms, table.run.sealed_ms) == (10 * n, 10 * n)


def test_every_job_that_held_the_issue_is_remembered_once():
    table = assigned()
    for job, strikes in [("a", 3), ("a", 4), ("b", 4), (None, 4)]:
        table.tell(ev.Resumed(job=job, policy=policy(strikes=strikes)))
    assert (table.run.job, table.run.earlier_jobs) == (None, ("a", "b"))


def test_questions_summaries_and_rounds_pile_up():
    table = assigned()
    for text in "ab":
        table.play(planner=Question(text)).assign()
    table.play(gate=gated(1), fixer=Change("Flaky.", None))
    assert table.run.questions == ("a", "b")
    assert table.run.summaries == ("s", "Flaky.", "Flaky.")
    assert [each.outcome for each in table.run.rounds] == ["struck"] * 3


def test_tokens_and_refused_hosts_add_up_over_attempts():
    table = assigned()
    made_by = Provenance(tokens=Tokens(1, 2, 3), refused_hosts=frozendict(a="allow_hosts"))
    fault = Fault("transient", "C", "R.")
    table.tell(ev.StepFailed(**table.report("planner"), fault=fault, provenance=made_by))
    table.wake()
    finish_with(table, "planner", tokens=Tokens(10), refused_hosts=frozendict(b="allow_hosts"))
    finish_with(table, "baseline")
    finish_with(table, "implementer", tokens=Tokens(100))
    spent = {"planner": Tokens(11, 2, 3), "implementer": Tokens(100)}
    assert table.run.spent == table.run.tokens_by_role == spent
    assert (table.run.tokens_spent, set(table.run.refused_hosts)) == (116, {"a", "b"})


def test_a_round_knows_each_reviewers_model_or_else_its_executor():
    table = assigned().play(until="gate")
    finish_with(table, "reviewer.style", model="m", executor="e")
    finish_with(table, "reviewer.tests", executor="e")
    finish_with(table, "reviewer.security")
    finish_with(table, "gate", executor="e")
    assert table.run.round.models == {"reviewer.style": "m", "reviewer.tests": "e"}


def test_a_finding_is_matched_with_its_own_verdict():
    found = {"style": raised("reviewer.style", "minor"), "tests": raised()}
    current = assigned().play(until="challenger", **found).run.round
    assert [current.verdict_on(each) for each in current.findings] == [None, None]
    current = assigned().play(**found, challenger=ruled("refuted")).run.round
    assert [current.verdict_on(f) for f in current.findings] == [*ruled("refuted").verdicts, None]


def test_a_step_starts_from_the_head_or_else_the_base():
    table = assigned()
    assert table.run.revision.sha == BASE
    assert table.play().run.revision == table.run.head


def test_the_sealed_bytes_give_the_same_state():
    table = assigned().play(gate=gated(1))
    table.now_ms = 5
    table.assign()
    assert table.play().reloaded() == table.run


def test_steps_are_numbered_in_order_and_inputs_carry_the_rules():
    table = assigned().play()
    steps = [event.step for event in table.log if isinstance(event, ev.StepRequested)]
    assert [int(step.partition("-")[0]) for step in steps] == list(range(1, 13))
    assert {event.rules for event in table.log if not isinstance(event, ev.Decided)} == {1}


def test_an_issue_that_was_only_ever_refused_has_a_sealed_log_and_no_state():
    table = Table()
    assert table.tell(CANCEL) is None
    assert table.tell(ev.Refused(actor="a", approval=APPROVAL, why="No."))
    assert (table.run, [type(event) for event in table.log]) == (None, [ev.Refused, ev.Sealed])
    assert table.assign()


def test_an_approval_has_a_ruling_however_it_ends():
    plain = assigned().log[0]
    assert ruling_in(plain) is None
    assert ruling_in(replace(plain, approval=APPROVAL)) == Ruling(APPROVAL)
    assert ruling_in(ev.ApprovalNoted(actor="a", approval=APPROVAL)) == Ruling(APPROVAL)
    assert ruling_in(ev.Refused(actor="a", approval=APPROVAL, why="No.")) == Ruling(APPROVAL, "No.")


@pytest.mark.parametrize(
    ("event", "is_allowed"),
    [
        (CANCEL, True),
        (ev.HeadMoved(head=THEIRS, previous_sha=None), True),
        (ev.SlotGranted(), False),
        (ev.TimerFired(timer="t"), False),
    ],
)
def test_intake_tells_of_the_outside_but_not_of_slots_or_timers(event, is_allowed):
    assert may_tell("intake", assigned().run, event) is is_allowed


def test_a_late_report_is_no_offence():
    late = ev.StepLost(step="0-gate", attempt=1)
    assert may_tell("gate", assigned().run, late)
    assert may_tell("gate", None, late)


def test_an_issue_that_was_only_refused_has_no_state_until_it_is_assigned():
    table = Table()
    table.tell(ev.Refused(actor="triager", approval=APPROVAL, why="No write access."))
    assert table.reloaded() is None
    table.assign()
    assert table.reloaded().phase == "planning"
