"""Reports that wait for the same log go in one append, and so share one sync of the disk.

Each is still a commit of its own, and nobody is answered before that append has landed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from machinist_events.desk import Caller
from machinist_events.issue import IssueRef
from machinist_events.schema import Input


@dataclass(slots=True)
class Rider:
    event: Input
    by: Caller
    is_logged: bool = False


@dataclass(slots=True)
class _Group:
    riders: list[Rider] = field(default_factory=list)
    over: asyncio.Event = field(default_factory=asyncio.Event)


class Groups:
    def __init__(
        self, take: Callable[[IssueRef, Input, Caller, Sequence[Rider]], Awaitable[None]]
    ) -> None:
        self._take = take
        self._groups: dict[IssueRef, _Group] = {}

    async def tell(self, issue: IssueRef, event: Input, by: Caller) -> None:
        """Ride with another report if there is one. Whoever is left behind leads the next."""
        while group := self._groups.get(issue):
            group.riders.append(rider := Rider(event, by))
            await group.over.wait()
            if rider.is_logged:
                return
        group = self._groups[issue] = _Group()
        try:
            await asyncio.sleep(0)  # for those that came in the same read of the socket
            await self._take(issue, event, by, group.riders)
        finally:
            del self._groups[issue]
            group.over.set()
