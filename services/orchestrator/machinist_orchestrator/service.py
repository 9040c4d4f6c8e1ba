"""The shell around the state machine, and the only writer of the log: append first, then act."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import msgspec

from machinist_events import schema as ev
from machinist_events.bus import OUTAGES, Bus
from machinist_events.desk import Answer, Claim, Recall, Renew, Request, Tell
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.log import ConflictError, Position
from machinist_events.status import Status
from machinist_events.story import Story
from machinist_orchestrator.core.admit import accepts, may_tell
from machinist_orchestrator.core.decide import decide
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import RULES, Run

_SWEEP_EVERY_S = 5
_CONFLICTS_MAX = 10
_logger = logging.getLogger(__name__)


@dataclass
class _File:
    """An issue's state as of a position in its log, and what has been done about it."""

    issue: IssueRef
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    run: Run | None = None
    position: Position = field(default_factory=Position)
    current: bool = False
    shown: Status | None = None
    dispatched: set[tuple[str, int]] = field(default_factory=set)


class Orchestrator:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._files: dict[IssueRef, _File] = {}
        self._timer_set = asyncio.Event()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._bus.desk.attend(self._answer))
            tasks.create_task(self._sweep())
            tasks.create_task(self._keep_time())

    async def _answer(self, caller: str, issue: IssueRef, request: Request) -> Answer:
        async with self._open(issue) as file:
            match request:
                case Tell(event):
                    if not may_tell(caller, file.run, event):
                        raise FaultError(f"The {caller} may not report that", "Report the bug.")
                    await self._record(file, event)
                    await self._act(file)
                    return Answer()
                case Claim(step, attempt) if not (file.run and file.run.is_current(step, attempt)):
                    return Answer(stop=True)
                case Renew():
                    return Answer()
                case Claim() | Recall():
                    story = file.run and msgspec.convert(file.run, Story, from_attributes=True)
                    return Answer(story=story)

    @asynccontextmanager
    async def _open(self, issue: IssueRef) -> AsyncIterator[_File]:
        file = self._files.get(issue) or self._files.setdefault(issue, _File(issue))
        async with file.lock:
            if not file.current:
                await self._catch_up(file)
            file.current = False  # until it is known that no append was left in doubt
            yield file
            file.current = True

    async def _catch_up(self, file: _File) -> None:
        page = await self._bus.log.read(file.issue, file.position)
        file.run, file.position = fold(file.run, page.events), page.end

    async def _record(self, file: _File, event: ev.Input) -> None:
        event = msgspec.structs.replace(event, rules=RULES)
        for _ in range(_CONFLICTS_MAX):
            if not accepts(file.run, event):
                return
            now_ms = _now_ms()
            run = fold(file.run, [event])
            decisions, run = decide(run, now_ms) if run else ([], None)
            try:
                commit = [event, *decisions]
                file.position = await self._bus.log.append(
                    file.issue, file.position, commit, now_ms
                )
            except ConflictError:
                await self._catch_up(file)
            else:
                file.run = run
                return
        raise TimeoutError(f"other writers keep appending to the log of {file.issue}")

    async def _act(self, file: _File) -> None:
        """Do what the state asks for and has not been done. Doing it twice is harmless."""
        await self._record(file, ev.SlotGranted())  # a lane of one issue has nobody to wait for
        if (run := file.run) is None:
            return
        working = {(s.id, s.attempt): s for s in run.steps if s.status == "working"}
        for attempt, step in working.items():
            if attempt not in file.dispatched:
                await self._bus.queue.put(file.issue, step)
        file.dispatched = set(working)
        if run.timers:
            self._timer_set.set()
        if (status := Status.of(run)) != file.shown:
            await self._bus.statuses.put(file.issue, status)
            file.shown = status
        self._bus.announce(file.issue)

    async def _sweep(self) -> None:
        """Make up for whatever a crash or a restart of NATS lost between the log and the queue."""
        while True:
            try:
                for issue in await self._bus.issues():
                    async with self._open(issue) as file:
                        file.dispatched.clear()
                        await self._act(file)
            except OUTAGES:
                _logger.warning("the sweep was cut short", exc_info=True)
            await asyncio.sleep(_SWEEP_EVERY_S)

    async def _keep_time(self) -> None:
        while True:
            self._timer_set.clear()
            timers = (
                (wake_at_ms, name, file.issue.key)
                for file in self._files.values()
                if file.run
                for name, wake_at_ms in file.run.timers.items()
            )
            wake_at_ms, name, key = min(timers, default=(_now_ms() + 60_000, "", ""))
            try:
                if (wait_ms := wake_at_ms - _now_ms()) > 0:
                    await asyncio.wait_for(self._timer_set.wait(), wait_ms / 1000)
                    continue
                async with self._open(IssueRef.from_key(key)) as file:
                    await self._record(file, ev.TimerFired(timer=name))
                    await self._act(file)
            except OUTAGES:
                await asyncio.sleep(0.01)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
