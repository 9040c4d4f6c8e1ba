from copy import replace
from random import Random

import pytest

from machinist_events import schema as ev
from machinist_events.issue import Revision
from machinist_orchestrator.telemetry.ledger import Ledger, Measurement
from machinist_telemetry.context import Anchor
from machinist_telemetry.metrics import FINDINGS, OUTCOMES, STAGE_DURATION, STEPS, STRIKES
from machinist_telemetry.spans import Span
from tests.core.table import BASE, assigned, raised, ruled
from tests.telemetry.plot import root_of


def entries(table, kind):
    """As if each event had come a second after the one before."""
    ledger = Ledger()
    log = [replace(event, seq=n, at_ms=n * 1000) for n, event in enumerate(table.log, 1)]
    return [each for event in log for each in ledger.take(event) if isinstance(each, kind)]


def total(table, metric, *labels):
    measured = [each for each in entries(table, Measurement) if each.metric is metric]
    return sum(each.value for each in measured if {*labels} <= {*each.attributes.values()})


def test_an_issue_that_a_push_wakes_rests_twice_under_one_root():
    table = assigned().play()
    table.tell(ev.HeadMoved(head=Revision("c" * 40, BASE), previous_sha=table.run.pushed_sha))
    table.tell(ev.SlotGranted())
    assert total(table.play(), OUTCOMES, "ready-for-review") == 2
    root_of(entries(table, Span))


def test_each_assignment_has_a_trace_of_its_own():
    table = assigned()
    table.tell(ev.Cancelled(actor="ann"))
    table.assign()
    spans = entries(table.play(), Span)
    traces = dict.fromkeys(span.trace_id for span in spans)
    roots = [root_of([span for span in spans if span.trace_id == each]) for each in traces]
    assert [root.attributes["machinist.cause"] for root in roots] == ["cancelled", "ready"]


def test_every_attempt_has_a_span_however_it_ends():
    table = assigned()
    table.fail("planner", "limit")
    table.wake()
    table.tell(ev.StepLost(**table.report("planner")))
    table.wake()
    table.fail("planner", "permanent")
    spans = entries(table, Span)
    endings = [each.attributes["machinist.step.ending"] for each in spans if "step" in each.name]
    assert endings == ["paused", "lost", "failed", "withdrawn"]
    assert [total(table, STEPS, ending) for ending in endings] == [1, 1, 1, 1]
    assert root_of(spans).attributes["error.type"] == "fault"


def stumble(table, random):
    """One thing happens, which is most often that a step succeeds."""
    run, luck = table.run, random.randrange(20)
    steps = [step for step in run.steps if step.status == "working"]
    if luck == 0 and run.pushed_sha:
        head = Revision(random.randbytes(20).hex(), BASE)
        table.tell(ev.HeadMoved(head=head, previous_sha=run.pushed_sha))
        table.tell(ev.SlotGranted())
    elif run.rest:
        table.assign()
    elif luck == 1:
        table.tell(random.choice([ev.Cancelled(actor="ann"), ev.Closed(what="pull request")]))
    elif steps and luck < 5:
        table.fail(random.choice(steps).kind, random.choice(["transient", "limit"]))
    elif steps:
        table.finish(random.choice(steps).kind)
    elif run.awaits_checks and run.round.checks is None:
        table.tell(ev.ChecksReported(sha=run.head.sha, checks=()))
    else:
        table.wake()


@pytest.mark.parametrize("seed", range(5))
def test_whatever_happens_each_span_that_a_ticket_can_name_is_made_once(seed):
    table, random = assigned(), Random(seed)
    table.inputs_left = 1_000
    for _ in range(300):
        stumble(table, random)
    table.tell(ev.Cancelled(actor="ann"))
    named = []
    for event in table.log:
        if isinstance(event, ev.Assigned):
            named.append(Anchor.of(run_id := event.run_id))
        elif isinstance(event, ev.StepRequested):
            named.append(Anchor.of(run_id, event.step, event.attempt))
    made = [each.span_id for each in entries(table, Span) if "stage" not in each.name]
    assert sorted(made) == sorted({each.span_id for each in named})


def test_the_stages_add_up_to_the_assignment():
    table = assigned().play()
    root = root_of(entries(table, Span))
    assert total(table, STAGE_DURATION) == (root.end_ns - root.start_ns) / 1e9 > 0


def test_a_finding_that_the_challenger_passes_over_is_counted_as_unanswered():
    found = {"tests": raised(), "style": raised("reviewer.style"), "challenger": ruled("refuted")}
    table = assigned().play("fixer", **found)
    assert total(table, FINDINGS, "reviewer.tests", "refuted") == 1
    assert total(table, FINDINGS, "reviewer.style", "unanswered") == 1
    assert (total(table, FINDINGS), total(table, STRIKES)) == (2, 1)
