"""The orchestrator's telemetry over real JetStream."""

import asyncio
from copy import replace

import pytest

from machinist_cli.home import Home
from machinist_cli.wiring import running
from machinist_config.settings import Settings
from machinist_events.clock import now_ms
from machinist_events.log import Position
from machinist_events.story import Step
from machinist_orchestrator.telemetry.chronicle import Chronicle
from machinist_orchestrator.telemetry.service import gauge, report
from machinist_telemetry.metrics import OUTCOMES, QUEUE_AGE, QUEUE_DEPTH
from tests.core.table import ISSUE, KEY, assigned
from tests.telemetry.plot import root_of

LOG = assigned().play().log
LOG[0] = replace(LOG[0], job="job_1")


@pytest.fixture
async def bus(tmp_path):
    async with Home(tmp_path, Settings()).bus(None) as connected:
        yield connected


async def look(bus):
    """One that is stopped at once still tells what there is."""
    async with running(Chronicle(bus).follow()):
        await asyncio.sleep(0)


async def test_each_event_is_told_once_however_often_the_teller_changes(bus, notebook):
    end = Position()
    for part in (LOG[:9], LOG[9:30], LOG[30:]):
        end = await bus.log.append(ISSUE.ref, end, part, now_ms(), KEY)
        await look(bus)
        await look(bus)
    root_of(notebook.spans)
    assert notebook.values(OUTCOMES) == [1]


async def test_what_the_collector_had_not_taken_is_told_by_the_next_process(bus, notebook):
    await bus.log.append(ISSUE.ref, Position(), LOG, now_ms(), KEY)
    deliver, asked = notebook.deliver, asyncio.Event()

    async def never_answer(_):
        asked.set()
        await asyncio.Event().wait()

    notebook.deliver, notebook.grace_s = never_answer, 0
    async with running(Chronicle(bus).follow()):
        await asked.wait()
    notebook.deliver, notebook.grace_s = deliver, 10
    await look(bus)
    root_of(notebook.spans)
    assert notebook.values(OUTCOMES) == [1]


async def test_of_three_replicas_one_reports(bus, notebook):
    await bus.log.append(ISSUE.ref, Position(), LOG, now_ms(), KEY)
    async with running(*(report(bus) for _ in range(3))):
        while not notebook.spans:
            await asyncio.sleep(0.01)
    root_of(notebook.spans)
    assert sum(notebook.values(OUTCOMES)) == 1


async def test_history_from_before_telemetry_was_set_up_is_not_told(bus, notebook):
    await bus.log.append(ISSUE.ref, Position(), LOG, now_ms() - 86_400_000, KEY)
    await look(bus)
    assert (notebook.spans, notebook.measurements) == ([], [])


async def test_a_step_counts_as_waiting_until_a_worker_takes_it(bus, notebook):
    async def depth_and_age():
        await gauge(bus)
        return [notebook.values(metric, "gate")[-1] for metric in (QUEUE_DEPTH, QUEUE_AGE)]

    await bus.queue.provide(60)
    for id in ("1-gate", "2-gate"):
        await bus.queue.put(ISSUE.ref, Step(id=id, kind="gate", attempt=1), "run_1")
    await asyncio.sleep(0.05)
    depth, age_s = await depth_and_age()
    assert (depth, age_s >= 0.04) == (2, True)
    leases = bus.queue.leases("gate")
    await anext(leases)
    assert (await depth_and_age())[0] == 1
    await anext(leases)
    assert await depth_and_age() == [0, 0]
    await leases.aclose()
