"""The shell around the state machine, and the only writer of the log: append first, then act."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import chain, count, islice

import msgspec
from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.bus import Activity, Bus
from machinist_events.clock import now_ms
from machinist_events.desk import Answer, Caller, Claim, Recall, Renew, Request, Tell
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.leadership import lead
from machinist_events.log import DamagedLogError
from machinist_events.outages import OUTAGES
from machinist_events.queue import LEASE_S
from machinist_events.seal import SealKey
from machinist_events.status import Listing, label_of
from machinist_events.story import Step, Story
from machinist_events.tasks import together
from machinist_orchestrator.arrears import Arrears
from machinist_orchestrator.core.admit import ruling_in
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.slots import line_for_slots
from machinist_orchestrator.core.state import Run
from machinist_orchestrator.files import File
from machinist_orchestrator.groups import Groups, Rider
from machinist_orchestrator.sweep import SWEEP_EVERY_S, Sweep
from machinist_orchestrator.telemetry.service import report

_GRANT_EVERY_S = 0.25
_FORGET_AFTER_MS = 60_000
_logger = logging.getLogger(__name__)


class Orchestrator:
    def __init__(self, bus: Bus, key: SealKey, slots: int = 1, lease_s: float = LEASE_S) -> None:
        self._bus = bus
        self._key = key
        self._slots = slots
        self._sweep = Sweep(bus, self._look_after, lease_s)
        self._arrears = Arrears(self._show)
        self._groups = Groups(self._tell)
        self._files: dict[IssueRef, File] = {}
        self._last_turns: dict[str, int] = {}
        self._turns = count(1)
        self._line_moved = asyncio.Event()
        self._tasks = asyncio.TaskGroup()

    async def serve(self) -> None:
        bus = self._bus
        async with bus.listening(self._hear), self._tasks as tasks:
            tasks.create_task(bus.desk.attend(self._answer))
            tasks.create_task(self._arrears.serve())
            tasks.create_task(self._forget_idle())
            tasks.create_task(report(bus))
            tasks.create_task(
                self._sweep.serve() if bus.only else lead(bus, "slots", self._preside)
            )

    async def _preside(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sweep.serve())
            while True:
                self._line_moved.clear()
                with suppress(*OUTAGES):
                    await self._grant()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._line_moved.wait(), _GRANT_EVERY_S)

    async def _answer(self, caller: Caller, issue: IssueRef, request: Request) -> Answer:
        if isinstance(request, Recall) and caller not in ("intake", "publisher"):
            raise FaultError(f"The {caller} may ask only about its own steps", "Report the bug.")
        if isinstance(request, Tell):
            tell = self._groups.tell if isinstance(request.event, ev.Report) else self._tell
            await tell(issue, request.event, caller)
            return Answer()
        # A wrong yes to a claim is put right by the first renewal, so it may be a quick one.
        file = self._files.get(issue)
        if type(request) is Claim and file and file.seems_level and self._is_due(file, request):
            return Answer(story=_story(file.run))
        async with self._open(issue) as file:
            await file.catch_up()
            run = file.run
        match request:
            case Claim() if not self._is_due(file, request):
                return Answer(stop=True)
            case Renew():
                return Answer()
            case Recall(at=int(at)) if at < file.position.tip.seq:
                run = fold(None, (await self._bus.log.read(issue)).events[: max(at, 0)])
        return Answer(story=_story(run))

    def _is_due(self, file: File, claim: Claim) -> bool:
        run = file.run
        return bool(run and self._bus.owns(run.job) and run.is_current(claim.step, claim.attempt))

    def _hear(self, issue: IssueRef, activity: Activity) -> None:
        if activity.step:
            self._sweep.hear(issue, activity.step)
        elif file := self._files.get(issue):
            file.heard_seq = max(file.heard_seq, activity.seq)
        if activity.rests or activity.is_queued:
            self._line_moved.set()

    @asynccontextmanager
    async def _open(self, issue: IssueRef) -> AsyncIterator[File]:
        file = self._files.get(issue) or self._files.setdefault(issue, File(self._bus, issue))
        file.used_at_ms = now_ms()
        async with file.lock:
            try:
                yield file
            except DamagedLogError as error:
                await self._set_aside(issue, error)
                raise

    async def _tell(
        self, issue: IssueRef, event: ev.Input, by: Caller | None, riders: Sequence[Rider] = ()
    ) -> None:
        async with self._open(issue) as file:
            await self._take(file, event, by, riders)

    async def _take(
        self, file: File, event: ev.Input, by: Caller | None = None, riders: Sequence[Rider] = ()
    ) -> None:
        """Steps go to the queue from the commit that asks for them. The sweep mends a miss."""
        commit, revision = await file.record(event, self._key, by, riders), file.revision
        if (told := ruling_in(event)) and (ruling := file.rulings.get(told.approval.id)):
            await self._bus.rulings.put(file.issue, ruling)
        requested = {each.step for each in commit if isinstance(each, ev.StepRequested)}
        changed_hands = bool(commit) and isinstance(event, ev.Resumed)
        steps = self._working(file.run)
        await self._dispatch(file, (s for s in steps if changed_hands or s.id in requested))
        if commit and _can_wait(event, file.run):
            self._set_alarms(file)
            self._arrears.add(file.issue)
            file.acted_at_ms = now_ms()
            # At once, or another orchestrator would still grant claims on the steps that it ended.
            await self._bus.hint(file.issue, _hint(file, is_listed=False))
            return
        file.acted_at_ms = 0  # so that the sweep looks, if the status cannot be written
        await self._act(file)
        file.acted_at_ms = now_ms() if commit else 0
        await self._bus.hint(file.issue, _hint(file, bool(told) or file.revision != revision))

    async def _show(self, issue: IssueRef) -> None:
        async with self._open(issue) as file:
            revision, acted_at_ms, file.acted_at_ms = file.revision, file.acted_at_ms, 0
            await self._act(file)
            file.acted_at_ms = acted_at_ms
            hint = Activity(is_listed=file.revision != revision, seq=file.position.tip.seq)
            await self._bus.hint(issue, hint)

    async def _dispatch(self, file: File, steps: Iterable[Step], *, is_new: bool = True) -> None:
        for step in steps:
            assert file.run is not None
            await self._bus.queue.put(file.issue, step, file.run.run_id, is_new=is_new)

    async def _act(self, file: File, *, afresh: bool = False) -> None:
        await file.show(afresh=afresh)
        self._set_alarms(file)
        run = file.run
        if run and run.phase == "queued" and self._bus.only and self._bus.owns(run.job):
            await self._take(file, ev.SlotGranted())  # a lane of one issue has nobody to wait for

    def _working(self, run: Run | None) -> list[Step]:
        steps = run.steps if run and self._bus.owns(run.job) else ()
        return [step for step in steps if step.status == "working"]

    async def _look_after(self, issue: IssueRef, stream_seq: int) -> None:
        """For the sweep, which has seen the issue's log reach this point of the stream."""
        with suppress(DamagedLogError):
            async with self._open(issue) as file:
                is_level = file.position.stream_seq >= stream_seq
                is_lively = now_ms() - file.acted_at_ms < SWEEP_EVERY_S * 1000
                if is_level and (is_lively or (file.acted_at_ms and file.run and file.run.rest)):
                    return
                await file.catch_up()
                steps = self._working(file.run)
                unheld = (step for step in steps if not self._sweep.is_held(issue, step))
                await self._dispatch(file, unheld, is_new=False)
                await self._act(file, afresh=True)

    async def _grant(self) -> None:
        """An issue stays queued until a slot is free and a runner is there to start on it."""
        line = line_for_slots(await self._bus.unfinished(), self._slots, self._last_turns)
        if first := next(line, None):
            runners = await self._bus.queue.idle_slots("agent-runner")
            await together(*map(self._start, islice(chain([first], line), runners)))

    async def _start(self, issue: IssueRef) -> None:
        self._last_turns[issue.repository] = next(self._turns)
        with suppress(DamagedLogError, *OUTAGES):
            await self._tell(issue, ev.SlotGranted(), None)

    def _set_alarms(self, file: File) -> None:
        timers = set(file.run.timers.items()) if file.run else set()
        for over in file.alarms.keys() - timers:
            file.alarms.pop(over).cancel()
        for timer in sorted(timers - file.alarms.keys()):
            file.alarms[timer] = self._tasks.create_task(self._ring(file, *timer))

    async def _ring(self, file: File, timer: str, wake_at_ms: int) -> None:
        await asyncio.sleep((wake_at_ms - now_ms()) / 1000)
        file.alarms.pop((timer, wake_at_ms))
        with suppress(DamagedLogError, *OUTAGES):  # the sweep will set it again
            async with self._open(file.issue) as file:
                await file.catch_up()
                if file.run and file.run.timers.get(timer) == wake_at_ms:  # names come again
                    await self._take(file, ev.TimerFired(timer=timer))

    async def _set_aside(self, issue: IssueRef, error: DamagedLogError) -> None:
        """It gives up its slot, and every list says why. Nothing more is appended to its log."""
        status, fault = await self._bus.statuses.get(issue), error.fault
        if status is None or status.reason != fault.cause:
            _logger.error("%s is set aside: its log is damaged. See `machinist status`.", issue)
        if status and status.reason != fault.cause:
            told = replace(status, cause=None, reason=fault.cause, next_action=fault.remedy)
            blocked = replace(told, label=label_of("blocked"), pull_request_open=False)
            witnessed = await self._bus.log.witnessed(issue)
            await self._bus.statuses.put(issue, Listing.at(witnessed, blocked))
            self._bus.announce(issue)

    async def _forget_idle(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_EVERY_S)
            since_ms = now_ms() - _FORGET_AFTER_MS
            self._files = {
                issue: file
                for issue, file in self._files.items()
                if file.used_at_ms > since_ms or file.lock.locked()
            }


def _can_wait(event: ev.Input, run: Run | None) -> bool:
    """Whether it is only progress: no slot is freed, and the teller reads no status afterwards."""
    return isinstance(event, ev.Report | ev.ChecksReported) and run is not None and run.has_slot


def _story(run: Run | None) -> Story | None:
    return run and msgspec.convert(run, Story, from_attributes=True)


def _hint(file: File, is_listed: bool) -> Activity:
    hint, run = Activity(is_listed=is_listed, seq=file.position.tip.seq), file.run
    if run and run.round and run.round.checks is None and run.awaits_checks:
        return replace(hint, unchecked_sha=run.round.sha)
    if run and not run.has_slot:
        return replace(hint, rests=run.rest is not None, is_queued=run.rest is None)
    return hint
