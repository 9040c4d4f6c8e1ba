"""The description and the state comment, from stories that a whole run would be slow to make."""

from copy import replace

from machinist_events import chain
from machinist_events import schema as ev
from machinist_events.issue import Check
from machinist_events.log import Page, Position
from machinist_events.steps import Change, Review
from machinist_publisher import comment, description
from tests.core.table import KEY, assigned, gated, raised


def state_comment(table):
    stored, tip = chain.extend(chain.Tip(), table.log, 0, KEY)
    events, _ = chain.follow(chain.Tip(), stored)
    return comment.body(table.run, Page(events, stored, Position(tip)))


def test_the_comment_gives_every_decisions_reason():
    table = assigned()
    table.fail("planner")
    table.wake()
    body = state_comment(table.play(tests=raised()))
    decisions = [e for e in table.log if isinstance(e, ev.Decided) and not isinstance(e, ev.Sealed)]
    assert [each.reason for each in decisions if each.reason not in body] == []


def test_a_gate_that_fails_and_passes_on_one_commit_is_said_to_waver():
    table = assigned().play(until="fixer", gate=gated(1))
    assert "wavered" in description.body(table.play(fixer=Change("Flaky.", None)).run)
    repaired = assigned().play(until="fixer", gate=gated(1)).play()
    assert "wavered" not in description.body(repaired.run)


def test_checks_that_did_not_count_are_named():
    table = assigned(expects_checks=True).play()
    checks = (
        Check(name="a", status="not-started"),
        Check(name="b", status="failed", fails_on_base=True),
    )
    table.tell(ev.ChecksReported(sha=table.run.head.sha, checks=checks))
    table.wake()
    body = description.body(table.play().run)
    assert "`a` has not run" in body
    assert "`b` failed, as it does on the base" in body


def test_long_findings_are_shortened_so_that_none_is_left_out():
    [finding] = raised().findings
    findings = [
        replace(finding, id=str(n), title=f"Title {n}.", detail="é" * 2000) for n in range(50)
    ]
    table = assigned().play(tests=Review(tuple(findings)))
    for body in (description.body(table.run), state_comment(table)):
        assert len(body.encode()) <= 60_000
        assert [body.count(finding.title) for finding in findings] == [3] * 50
    assert "Closes #1" in description.body(table.run)
