"""Reports that share an append are held to all that a report alone is."""

import asyncio
from copy import replace

from machinist_events import schema as ev
from machinist_events.log import MESSAGE_BYTES_MAX
from machinist_events.steps import Plan, Provenance
from machinist_orchestrator.audit.export import entries_of
from machinist_orchestrator.audit.verify import verify
from machinist_orchestrator.files import File
from machinist_orchestrator.groups import Groups
from tests.core.table import ISSUE, KEY, assigned, gated

PLANNED = ev.StepSucceeded(step="1-planner", attempt=1, result=Plan("Do it", ()))
TESTED = ev.StepSucceeded(step="2-baseline", attempt=1, result=gated())
BOTH = [PLANNED.step, TESTED.step]


async def tell_at_once(bus, *reports, is_behind=False):
    """Each teller's fault, the steps that were logged, and how many appends that took."""
    file = File(bus, ISSUE.ref)
    await file.record(assigned().log[0], KEY, "intake")
    granter = File(bus, ISSUE.ref) if is_behind else file
    await granter.record(ev.SlotGranted(), KEY, None)
    groups = Groups(lambda _, event, by, riders: file.record(event, KEY, by, riders))
    telling = (groups.tell(ISSUE.ref, report, by) for by, report in reports)
    faults = await asyncio.gather(*telling, return_exceptions=True)
    appends = file.position.stream_seq - 2
    await file.record(ev.Cancelled(actor="maintainer"), KEY, "intake")
    page = await bus.log.read(ISSUE.ref)
    verify(entries_of(page.stored))
    steps = [each.step for each in page.events if isinstance(each, ev.Report)]
    return [each and each.fault.cause for each in faults], steps, appends


async def test_reports_that_come_together_share_an_append_and_each_counts_once(bus):
    reports = [("agent-runner", PLANNED), ("gate", TESTED)]
    assert await tell_at_once(bus, *reports, *reports) == ([None] * 4, BOTH, 1)


async def test_they_still_do_where_another_orchestrator_asked_for_their_steps(bus):
    reports = [("agent-runner", PLANNED), ("gate", TESTED)]
    assert await tell_at_once(bus, *reports, is_behind=True) == ([None] * 2, BOTH, 1)


async def test_a_forged_report_does_not_get_in_beside_a_true_one(bus):
    told = await tell_at_once(bus, ("agent-runner", PLANNED), ("agent-runner", TESTED))
    assert told == ([None, "The agent-runner may not report that"], [PLANNED.step], 1)


async def test_a_true_report_does_not_share_the_fate_of_a_forged_one(bus):
    told = await tell_at_once(bus, ("gate", PLANNED), ("gate", TESTED))
    assert told == (["The gate may not report that", None], [TESTED.step], 1)


async def test_reports_too_large_to_share_an_append_take_one_each(bus):
    large = {"provenance": Provenance(model="x" * (MESSAGE_BYTES_MAX // 2))}
    reports = ("agent-runner", replace(PLANNED, **large)), ("gate", replace(TESTED, **large))
    assert await tell_at_once(bus, *reports) == ([None, None], BOTH, 2)
