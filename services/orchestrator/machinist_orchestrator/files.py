"""One issue's state, kept level with its log. Whatever is appended goes through here."""

import asyncio
import time
from dataclasses import dataclass, field

from machinist_events import schema as ev
from machinist_events.issue import IssueRef, Ruling
from machinist_events.log import ConflictError, Log, Position
from machinist_events.status import Status
from machinist_orchestrator.core.admit import accepts, ruling_in
from machinist_orchestrator.core.decide import respond
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import Run

_CONFLICTS_MAX = 10


def now_ms() -> int:
    return time.time_ns() // 1_000_000


@dataclass
class File:
    log: Log
    issue: IssueRef
    run: Run | None = None
    rulings: dict[str, Ruling] = field(default_factory=dict)
    position: Position = field(default_factory=Position)
    # The shell's notes. Losing them only repeats what is safe to repeat.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    used_at_ms: int = 0
    shown: Status | None = None
    dispatched: set[tuple[str, int]] = field(default_factory=set)

    async def catch_up(self) -> None:
        """Another orchestrator may have appended, or an append in doubt may have landed."""
        page = await self.log.read(self.issue, self.position)
        self._advance(page.events, fold(self.run, page.events), page.end)

    async def record(self, event: ev.Input) -> None:
        """Append an input with all that it causes, unless it is no news."""
        ruling = ruling_in(event)
        for _ in range(_CONFLICTS_MAX):
            if not accepts(self.run, event) or (ruling and ruling.approval.id in self.rulings):
                return None
            events, run = respond(self.run, event, at_ms := now_ms())
            try:
                end = await self.log.append(self.issue, self.position, events, at_ms)
            except ConflictError:
                await self.catch_up()
            else:
                return self._advance([event], run, end)
        raise TimeoutError(f"other writers keep appending to the log of {self.issue}")

    def _advance(self, events: list[ev.Event], run: Run | None, end: Position) -> None:
        self.rulings |= {each.approval.id: each for each in map(ruling_in, events) if each}
        self.run, self.position = run, end
