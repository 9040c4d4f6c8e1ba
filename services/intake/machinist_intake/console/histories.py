"""The logs that are being looked at. A live page asks every few seconds, and pays only for news."""

from async_lru import alru_cache

from machinist_events.issue import IssueRef
from machinist_events.log import Log
from machinist_events.schema import Event

_KEPT_MAX = 16
_KEPT_S = 60  # then all of it is read and checked again


class Histories:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._earlier = alru_cache(_KEPT_MAX, ttl=_KEPT_S)(log.read)

    async def events(self, issue: IssueRef) -> list[Event]:
        earlier = await self._earlier(issue)
        return earlier.events + (await self._log.read(issue, earlier.end)).events

    async def length(self, issue: IssueRef) -> int:
        return len(await self.events(issue))
