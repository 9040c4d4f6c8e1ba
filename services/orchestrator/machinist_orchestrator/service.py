"""The shell around the state machine, and the only writer of the log: append first, then act."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from nats.js.errors import KeyNotFoundError

from machinist_events import schema as ev
from machinist_events.board import open_bucket
from machinist_events.bus import Bus
from machinist_events.desk import Answer, Claim, Recall, Renew, Request, Tell
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.leadership import lead
from machinist_events.outages import OUTAGES
from machinist_events.status import Status
from machinist_events.story import Story
from machinist_orchestrator.core.admit import may_tell, ruling_in
from machinist_orchestrator.core.slots import next_in_line
from machinist_orchestrator.files import File, now_ms

_SWEEP_EVERY_S = 5
_GRANT_EVERY_S = 0.25
_FORGET_AFTER_MS = 600_000
_logger = logging.getLogger(__name__)


class Orchestrator:
    def __init__(self, bus: Bus, slots: int = 1) -> None:
        self._bus = bus
        self._slots = slots
        self._files: dict[IssueRef, File] = {}
        self._last_turns: dict[str, int] = {}
        self._timer_set = asyncio.Event()

    async def serve(self) -> None:
        bus = self._bus
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(bus.desk.attend(self._answer))
            tasks.create_task(self._keep_time())
            tasks.create_task(self._sweep() if bus.only else lead(bus, "slots", self._preside))

    async def _preside(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sweep())
            tasks.create_task(self._bus.keep_up(self._grant, _GRANT_EVERY_S))

    async def _answer(self, caller: str, issue: IssueRef, request: Request) -> Answer:
        async with self._open(issue) as file:
            run = file.run
            match request:
                case Tell(event):
                    if not may_tell(caller, run, event):
                        raise FaultError(f"The {caller} may not report that", "Report the bug.")
                    await self._take(file, event)
                    return Answer()
                case Claim(step, attempt) if not (
                    run and self._bus.owns(run.job) and run.is_current(step, attempt)
                ):
                    return Answer(stop=True)
                case Renew():
                    return Answer()
                case Claim() | Recall():
                    return Answer(story=run and msgspec.convert(run, Story, from_attributes=True))

    @asynccontextmanager
    async def _open(self, issue: IssueRef) -> AsyncIterator[File]:
        file = self._files.get(issue) or self._files.setdefault(issue, File(self._bus.log, issue))
        file.used_at_ms = now_ms()
        async with file.lock:
            await file.catch_up()
            yield file

    async def _take(self, file: File, event: ev.Input) -> None:
        await file.record(event)
        if (told := ruling_in(event)) and (ruling := file.rulings.get(told.approval.id)):
            await self._bus.rulings.put(file.issue, ruling)
        await self._act(file)
        self._bus.announce(file.issue)

    async def _act(self, file: File) -> None:
        """Do what the state asks for and has not been done. Doing it twice is harmless."""
        if file.run and self._bus.only and self._bus.owns(file.run.job):
            await file.record(ev.SlotGranted())  # a lane of one issue has nobody to wait for
        if (run := file.run) is None:
            return
        if (status := Status.of(run)) != file.shown:
            await self._bus.statuses.put(file.issue, status)
            file.shown = status
        steps = run.steps if self._bus.owns(run.job) else ()
        working = {(step.id, step.attempt): step for step in steps if step.status == "working"}
        for attempt, step in working.items():
            if attempt not in file.dispatched:
                await self._bus.queue.put(file.issue, step)
        file.dispatched = set(working)
        if run.timers:
            self._timer_set.set()

    async def _grant(self) -> None:
        """An issue stays queued until a slot is free and a runner is there to start on it."""
        issue = next_in_line(await self._bus.issues(), self._slots, self._last_turns)
        if issue and await self._bus.queue.has_idle("agent-runner"):
            self._last_turns[issue.repository] = now_ms()
            await self._attend_to(issue, ev.SlotGranted())

    async def _sweep(self) -> None:
        """Make up for whatever a crash or a restart of NATS lost between the log and the queue."""
        while True:
            with suppress(*OUTAGES):
                if self._bus.only:
                    await self._attend_to(self._bus.only, None)
                else:
                    await self._sweep_all()
            await asyncio.sleep(_SWEEP_EVERY_S)

    async def _sweep_all(self) -> None:
        """A status can lag behind its log, so the log's own news is swept too."""
        marks, swept_to = await open_bucket(self._bus.client.jetstream(), "machinist-sweep"), 0
        with suppress(KeyNotFoundError):
            swept_to = int((await marks.get("log")).value or 0)
        touched, end = await self._bus.log.touched_since(swept_to)
        statuses = await self._bus.issues()
        for issue in touched | {issue for issue, each in statuses.items() if not each.resting}:
            await self._attend_to(issue, None)
        if touched:
            await marks.put("log", b"%d" % end)

    async def _keep_time(self) -> None:
        while True:
            self._timer_set.clear()
            self._forget_idle()
            timers = (
                (wake_at_ms, name, issue.key)
                for issue, file in self._files.items()
                if file.run
                for name, wake_at_ms in file.run.timers.items()
            )
            wake_at_ms, name, key = min(timers, default=(now_ms() + 60_000, "", ""))
            with suppress(*OUTAGES):
                if (wait_ms := wake_at_ms - now_ms()) > 0:
                    await asyncio.wait_for(self._timer_set.wait(), wait_ms / 1000)
                    continue
                await self._attend_to(IssueRef.from_key(key), ev.TimerFired(timer=name))
                continue
            await asyncio.sleep(0.01)

    async def _attend_to(self, issue: IssueRef, event: ev.Input | None) -> None:
        """Act on our own account. An issue whose log is damaged must not hold up the others."""
        try:
            async with self._open(issue) as file:
                file.dispatched, file.shown = set(), await self._bus.statuses.get(issue)
                await (self._take(file, event) if event else self._act(file))
        except FaultError as error:
            _logger.error("%s is set aside: %s", issue, error)
            self._files.pop(issue, None)
            await self._bus.statuses.forget(issue)

    def _forget_idle(self) -> None:
        since_ms = now_ms() - _FORGET_AFTER_MS
        self._files = {i: file for i, file in self._files.items() if file.used_at_ms > since_ms}
