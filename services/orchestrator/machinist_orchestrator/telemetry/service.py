"""The orchestrator's telemetry, apart from its work. One replica at a time reports, for all."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial

from machinist_events.bus import Bus
from machinist_events.clock import now_ms
from machinist_events.leadership import lead
from machinist_events.outages import OUTAGES
from machinist_events.queue import WORKERS
from machinist_events.status import RESTING, label_of
from machinist_events.story import Phase
from machinist_telemetry.context import Scope
from machinist_telemetry.metrics import ISSUES, QUEUE_AGE, QUEUE_DEPTH
from machinist_telemetry.outlets import OUTLETS
lazy from machinist_orchestrator.telemetry.chronicle import Chronicle
lazy from machinist_orchestrator.telemetry.ledger import zeros

_GAUGE_EVERY_S = 5
_PHASES: tuple[Phase, ...] = ("queued", "planning", "building", "verifying", *RESTING)


async def report(bus: Bus) -> None:
    if OUTLETS.spans or OUTLETS.metrics:
        with Scope("orchestrator"):
            for metric, zero, attributes in zeros():
                metric.record(zero, attributes)
            await (_report(bus) if bus.only else lead(bus, "telemetry", partial(_report, bus)))


async def _report(bus: Bus) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(Chronicle(bus).follow())
        while OUTLETS.metrics:
            with suppress(*OUTAGES):
                await gauge(bus)
            await asyncio.sleep(_GAUGE_EVERY_S)


async def gauge(bus: Bus) -> None:
    statuses = (await bus.issues()).values()
    labels = Counter(status.label for status in statuses)
    for phase in _PHASES:
        ISSUES.record(labels[label_of(phase)], {"machinist.state": phase})
    queued_ms = [status.since_ms for status in statuses if status.label == label_of("queued")]
    _gauge_queue("slots", len(queued_ms), min(queued_ms, default=None))
    for worker in WORKERS:
        _gauge_queue(worker, *await bus.queue.backlog(worker))


def _gauge_queue(name: str, depth: int, oldest_ms: float | None) -> None:
    age_s = 0 if oldest_ms is None else max(0, now_ms() - oldest_ms) / 1000
    QUEUE_DEPTH.record(depth, {"machinist.queue": name})
    QUEUE_AGE.record(age_s, {"machinist.queue": name})
