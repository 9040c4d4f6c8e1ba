"""The loop that the agent-runner, the gate and the publisher share: take, claim, renew, report.

A lease is let go once its result is in the log, or when the work is stopped on purpose.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from machinist_events.bus import Bus
from machinist_events.clock import steady_s
from machinist_events.desk import Claim, Renew, Tell
from machinist_events.faults import Fault, FaultError, fault_of
from machinist_events.outages import OUTAGES
from machinist_events.queue import LEASE_S, Lease, Ticket
from machinist_events.schema import StepFailed, StepLost, StepSucceeded
from machinist_events.steps import Provenance, Result, Worker
from machinist_events.story import Step, Story

_RENEW_EVERY_S = 1  # also how soon a cancelled step stops
_REPORT_PATIENCE_S = 600
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Order:
    step: Step
    story: Story
    provenance: Provenance = field(default_factory=Provenance)


@dataclass(frozen=True)
class Crew:
    bus: Bus
    worker: Worker
    perform: Callable[[Order], Awaitable[Result]]
    scrub: Callable[[str], str]  # makes the cause of a fault fit for the log
    slots: int
    lease_s: float = LEASE_S
    is_clustered: bool = False

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self.slots):
                tasks.create_task(self._fill_a_slot())

    async def _fill_a_slot(self) -> None:
        leases = self.bus.queue.leases(self.worker, is_clustered=self.is_clustered)
        async with aclosing(leases):
            async for lease in leases:
                with lease.traced(self.worker):
                    await self._hold(lease)

    async def _hold(self, lease: Lease) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                work = tasks.create_task(self._settle(lease), eager_start=True)
                await self._renew_during(work, lease)
                work.cancel()
            await lease.release()
        except asyncio.CancelledError:
            with suppress(*OUTAGES):  # we are stopping: the sweep will queue the same attempt again
                await lease.release()
            raise
        except Exception:
            _logger.exception("let the lease on %s expire", lease.ticket)

    async def _renew_during(self, work: asyncio.Task[None], lease: Lease) -> None:
        """Or until the orchestrator says to stop."""
        ticket = lease.ticket
        request = Renew(ticket.step, ticket.attempt)
        while True:
            await asyncio.wait([work], timeout=min(_RENEW_EVERY_S, self.lease_s / 3))
            if work.done():
                return
            self.bus.announce(ticket.issue, ticket.step)  # the lease itself dies with NATS
            with suppress(FaultError, *OUTAGES):  # an outage is no reason to waste an agent's work
                await lease.renew()
                async with asyncio.timeout(self.lease_s / 3):
                    if (await self.bus.desk.ask(self.worker, ticket.issue, request, 0)).stop:
                        return

    async def _settle(self, lease: Lease) -> None:
        ticket = lease.ticket
        report: StepSucceeded | StepFailed | StepLost
        if lease.expired_before:
            report = StepLost(step=ticket.step, attempt=ticket.attempt)
        else:
            claim = Claim(ticket.step, ticket.attempt)
            story = (await self.bus.desk.ask(self.worker, ticket.issue, claim)).story
            if story is None:
                return
            step = next(step for step in story.steps if step.id == ticket.step)
            report = await self._attempt(ticket, Order(step, story))
        try:
            await self._tell(ticket, report)
        except FaultError as error:
            if error.fault.kind != "permanent" or isinstance(report, StepLost):
                raise
            await self._tell(ticket, _refused(report, error.fault))

    async def _tell(self, ticket: Ticket, report: StepSucceeded | StepFailed | StepLost) -> None:
        await self.bus.desk.ask(self.worker, ticket.issue, Tell(report), _REPORT_PATIENCE_S)

    async def _attempt(self, ticket: Ticket, order: Order) -> StepSucceeded | StepFailed:
        step, attempt, provenance = ticket.step, ticket.attempt, order.provenance
        started = steady_s()
        try:
            result = await self.perform(order)
            return StepSucceeded(step=step, attempt=attempt, result=result, provenance=provenance)
        except Exception as error:
            if not isinstance(error, FaultError):
                _logger.exception("%s failed", ticket)
            fault = fault_of(error)
        finally:
            provenance.duration_ms = round((steady_s() - started) * 1000)
        fault = replace(fault, cause=self.scrub(fault.cause), remedy=self.scrub(fault.remedy))
        return StepFailed(step=step, attempt=attempt, fault=fault, provenance=provenance)


def _refused(report: StepSucceeded | StepFailed, why: Fault) -> StepFailed:
    """In place of a report that the log will never take. What the step cost still counts."""
    made_by = report.provenance or Provenance()
    made_by = replace(made_by, setup_hosts=(), refused_hosts=frozendict())
    return StepFailed(step=report.step, attempt=report.attempt, fault=why, provenance=made_by)
