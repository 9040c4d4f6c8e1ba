"""One subject per issue. A message holds whole commits, and appends are conditional.

Loads check the chain.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from msgspec import Struct
from nats.aio.client import Client
from nats.js import api

from machinist_events import chain
from machinist_events.board import Shelf
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.schema import Event
from machinist_events.status import Listing
from machinist_events.streams import Stored, Stream
lazy from machinist_events.seal import SealKey

_NAME = "MACHINIST_LOG"
STREAM = api.StreamConfig(_NAME, subjects=["machinist.log.*"], deny_delete=True, deny_purge=True)
# NATS takes 1 MiB by default, headers included, and hangs up for good on anything larger.
MESSAGE_BYTES_MAX = 1_000_000
_LONG_COMMITS = 64


class DamagedLogError(FaultError):
    def __init__(self, issue: IssueRef, how: object) -> None:
        super().__init__(
            f"The log of {issue} is damaged: {how}",
            "Restore a backup into a new store, or run with a new MACHINIST_HOME to resume from "
            "the state comment.",
        )


class Position(Struct, frozen=True):
    tip: chain.Tip = chain.Tip()
    stream_seq: int = 0


class Page(Struct, frozen=True):
    events: list[Event]
    stored: bytes
    end: Position


class Log:
    def __init__(self, client: Client, listings: Shelf[Listing]) -> None:
        self._stream = Stream(client, _NAME)
        self._listings = listings
        self._one_by_one_max: int | None = None

    def use_consumers(self) -> None:
        """They read a long log far sooner, but not every NATS user has the right to make one."""
        self._one_by_one_max = _LONG_COMMITS

    async def append(
        self, issue: IssueRef, after: Position, events: Sequence[Event], at_ms: int, key: SealKey
    ) -> Position:
        """Raises `ConflictError` if the log has grown since it was read."""
        return await self._store(issue, after, *chain.extend(after.tip, events, at_ms, key))

    async def restore(self, issue: IssueRef, after: Position, stored: bytes) -> None:
        """Byte for byte, so that every hash ever quoted still holds."""
        for data in chain.commits(chain.follow(after.tip, stored)[0], stored):
            after = await self._store(issue, after, data, chain.follow(after.tip, data)[1])

    async def _store(
        self, issue: IssueRef, after: Position, data: bytes, tip: chain.Tip
    ) -> Position:
        if len(data) > MESSAGE_BYTES_MAX:
            raise FaultError(
                f"An event for {issue} is {len(data):,} bytes, over the limit of "
                f"{MESSAGE_BYTES_MAX:,}",
                "Shorten the issue, its comments or the configuration.",
            )
        return Position(tip, await self._stream.write(_subject(issue), data, after.stream_seq))

    async def read(self, issue: IssueRef, after: Position | None = None) -> Page:
        if after and after.stream_seq:
            return await self._follow(issue, after)
        # A chain cannot show that its end is missing. NATS passes over a record that fails its
        # checksum, and after a crash it cuts the file there, with every record that came later.
        witnessed = await self.witnessed(issue)
        page = await self._follow(issue, Position())
        seq = page.end.tip.seq
        if seq < witnessed or (seq and not await self._stream.last(_subject(issue))):
            raise DamagedLogError(issue, f"event {seq + 1} is missing or cannot be read")
        return page

    async def witnessed(self, issue: IssueRef) -> int:
        """The last event that changed the issue's status."""
        listing = await self._listings.get(issue)
        return listing.seq if listing else 0

    async def _follow(self, issue: IssueRef, end: Position) -> Page:
        events: list[Event] = []
        stored: list[bytes] = []
        async for message in self._commits(issue, end.stream_seq):
            try:
                more, tip = chain.follow(end.tip, message.data)
            except chain.BrokenChainError as error:
                raise DamagedLogError(issue, error) from error
            events += more
            stored.append(message.data)
            end = Position(tip, message.seq)
        return Page(events, b"".join(stored), end)

    async def stored(self, issue: IssueRef) -> bytes:
        """Unchecked, so that a damaged log can be examined."""
        return b"".join([message.data async for message in self._commits(issue, 0)])

    def _commits(self, issue: IssueRef, stream_seq: int) -> AsyncIterator[Stored]:
        return self._stream.read(_subject(issue), stream_seq, self._one_by_one_max)

    async def touched_since(self, stream_seq: int) -> tuple[dict[IssueRef, int], int]:
        """The issues with a commit after a point of the stream, each with the point of its last.
        And the point that the stream is at."""
        subjects = {}
        async for message in self._stream.since(stream_seq, with_data=False):
            subjects[message.subject] = stream_seq = message.seq
        issues = {}
        for subject, last_seq in subjects.items():
            with suppress(ValueError):  # not every subject that NATS takes is an issue's
                issues[IssueRef.from_key(subject.rpartition(".")[2])] = last_seq
        return issues, stream_seq


def _subject(issue: IssueRef) -> str:
    return f"machinist.log.{issue.key}"
