"""One issue's state, kept level with its log. Whatever is appended goes through here."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
lazy from importlib.metadata import version

from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.bus import Bus
from machinist_events.clock import now_ms
from machinist_events.desk import Caller
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef, Ruling
from machinist_events.log import DamagedLogError, Position
from machinist_events.status import Listing, Status
from machinist_events.streams import ConflictError
from machinist_orchestrator.core.admit import accepts, may_tell, ruling_in
from machinist_orchestrator.core.decide import respond
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import Run
from machinist_orchestrator.groups import Rider
lazy from machinist_events.seal import SealKey

_CONFLICTS_MAX = 10


@cache
def release() -> str:
    return version("machinist-foreman")


@dataclass
class File:
    bus: Bus
    issue: IssueRef
    run: Run | None = None
    rulings: dict[str, Ruling] = field(default_factory=dict)
    run_ids: set[str] = field(default_factory=set)
    position: Position = field(default_factory=Position)
    # The shell's notes. Losing them only repeats what is safe to repeat.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    used_at_ms: int = 0
    acted_at_ms: int = 0
    alarms: dict[tuple[str, int], asyncio.Task[None]] = field(default_factory=dict)
    heard_seq: int = 0  # the latest event that any orchestrator has announced
    _level_at: int = -1  # the count of reconnections when the log was last seen
    _shown: Status | None = None
    revision: int = 0  # of the status on the board, as last seen

    @property
    def seems_level(self) -> bool:
        """Whether nothing suggests that the log has grown. Hints are lost only in an outage."""
        is_unbroken = self._level_at == self.bus.client.stats["reconnects"]
        return is_unbroken and self.heard_seq <= self.position.tip.seq

    async def catch_up(self) -> bool:
        """Another orchestrator may have appended, or an append in doubt may have landed."""
        self._level_at, reconnects = -1, self.bus.client.stats["reconnects"]
        page = await self.bus.log.read(self.issue, self.position)
        self._level_at = reconnects
        if page.events:
            self._advance(page.events, fold(self.run, page.events), page.end)
            self._shown = None
            self.acted_at_ms = 0  # whoever appended may never have learnt that it landed
        return bool(page.events)

    async def record(
        self, event: ev.Input, key: SealKey, by: Caller | None, riders: Sequence[Rider] = ()
    ) -> list[ev.Event]:
        """Append an input with all that it causes, unless it is no news. Returns the events.

        The append is conditional, so only a refusal needs the log to be read first.
        Riders go along if they are plainly news, and there is room.
        """
        event = replace(event, release=release())
        for _ in range(_CONFLICTS_MAX):
            is_allowed = by is None or may_tell(by, self.run, event)
            if not (is_allowed and self._is_news(event)):
                if await self.catch_up():
                    continue
                if not is_allowed:
                    raise FaultError(f"The {by} may not report that", "Report the bug.")
                return []
            events, run = respond(self.run, event, at_ms := now_ms())
            aboard = []
            for rider in riders:
                if may_tell(rider.by, run, rider.event) and accepts(run, rider.event):
                    more, run = respond(run, replace(rider.event, release=release()), at_ms)
                    events += more
                    aboard.append(rider)
            reconnects = self.bus.client.stats["reconnects"]
            try:
                end = await self.bus.log.append(self.issue, self.position, events, at_ms, key)
            except ConflictError:
                if not await self.catch_up():
                    await self._check_tail()
            except FaultError:  # too large
                if not aboard:
                    raise
                riders = ()
            except BaseException:
                self._level_at = -1  # it may have landed
                raise
            else:
                self._advance(events, run, end)
                self._level_at = reconnects
                for rider in aboard:
                    rider.is_logged = True
                return events
        raise TimeoutError(f"other writers keep appending to the log of {self.issue}")

    async def show(self, *, afresh: bool = False) -> None:
        """Put the status on the board, and never over that of a later commit."""
        for _ in range(_CONFLICTS_MAX):
            if afresh:
                shown, self.revision = await self.bus.statuses.entry(self.issue)
                await self.catch_up()
                self._shown = shown
            if self.run is None or (status := Status.of(self.run)) == self._shown:
                return
            self._shown = None  # if the write is left in doubt
            listing = Listing.at(self.position.tip.seq, status)
            try:
                self.revision = await self.bus.statuses.replace(self.issue, listing, self.revision)
            except ConflictError:
                afresh = True
            else:
                self._shown = status
                return

    def _is_news(self, event: ev.Input) -> bool:
        if isinstance(event, ev.Assigned) and event.run_id in self.run_ids:
            return False
        ruling = ruling_in(event)
        return accepts(self.run, event) and not (ruling and ruling.approval.id in self.rulings)

    async def _check_tail(self) -> None:
        """A chain cannot show that its end is missing, but we have seen more of it."""
        if (await self.bus.log.read(self.issue)).end.tip.seq < self.position.tip.seq:
            raise DamagedLogError(self.issue, f"event {self.position.tip.seq} has disappeared")

    def _advance(self, events: list[ev.Event], run: Run | None, end: Position) -> None:
        self.rulings |= {each.approval.id: each for each in map(ruling_in, events) if each}
        self.run_ids |= {each.run_id for each in events if isinstance(each, ev.Assigned)}
        self.run, self.position = run, end
