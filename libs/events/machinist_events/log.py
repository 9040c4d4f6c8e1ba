"""One subject per issue, one message per commit. Appends are conditional; loads check the chain."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from machinist_events import chain
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.schema import Event

_NAME = "MACHINIST_LOG"
STREAM = api.StreamConfig(_NAME, subjects=["machinist.log.*"], deny_delete=True, deny_purge=True)
# NATS takes 1 MiB by default, headers included, and hangs up for good on anything larger.
MESSAGE_BYTES_MAX = 1_000_000
_WRONG_SEQUENCE = (10071, 10164)


class ConflictError(Exception):
    """The log has grown since it was loaded, perhaps by this very append."""


class Position(Struct, frozen=True):
    tip: chain.Tip = chain.Tip()
    stream_seq: int = 0


class Page(Struct, frozen=True):
    events: list[Event]
    stored: bytes
    end: Position


class Log:
    def __init__(self, js: JetStreamContext) -> None:
        self._js = js

    async def append(
        self, issue: IssueRef, after: Position, events: Sequence[Event], at_ms: int
    ) -> Position:
        return await self._store(issue, after, *chain.extend(after.tip, events, at_ms))

    async def restore(self, issue: IssueRef, commits: Iterable[bytes]) -> None:
        """Into an empty log, byte for byte, so that every hash ever quoted still holds."""
        end = Position()
        for data in commits:
            end = await self._store(issue, end, data, chain.follow(end.tip, data)[1])

    async def _store(
        self, issue: IssueRef, after: Position, data: bytes, tip: chain.Tip
    ) -> Position:
        if len(data) > MESSAGE_BYTES_MAX:
            raise FaultError(
                f"An event for {issue} is {len(data):,} bytes, over the limit of "
                f"{MESSAGE_BYTES_MAX:,}",
                "Shorten the issue, its comments or the configuration.",
            )
        expected = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(after.stream_seq)}
        try:
            ack = await self._js.publish(_subject(issue), data, headers=expected)
        except APIError as error:
            if error.err_code in _WRONG_SEQUENCE:
                raise ConflictError from error
            raise
        return Position(tip, ack.seq)

    async def read(self, issue: IssueRef, after: Position | None = None) -> Page:
        """Read from the stream's leader: a direct get can miss an acknowledged append."""
        end = after or Position()
        events: list[Event] = []
        stored: list[bytes] = []
        while message := await self._next(_subject(issue), end.stream_seq + 1):
            data = message.data or b""
            try:
                more, tip = chain.follow(end.tip, data)
            except chain.BrokenChainError as error:
                raise FaultError(
                    f"The log of {issue} is damaged: {error}",
                    "Restore it from a backup, or run with a new MACHINIST_HOME to resume from "
                    "the state comment.",
                ) from error
            events += more
            stored.append(data)
            end = Position(tip, message.seq or 0)
        return Page(events, b"".join(stored), end)

    async def touched_since(self, stream_seq: int) -> tuple[set[IssueRef], int]:
        """The issues with a commit after this point of the stream, and the point that it is at."""
        issues = set()
        while message := await self._next("machinist.log.*", stream_seq + 1):
            with suppress(ValueError):  # not every subject that NATS takes is an issue's
                issues.add(IssueRef.from_key(str(message.subject).rpartition(".")[2]))
            stream_seq = message.seq or 0
        return issues, stream_seq

    async def _next(self, subject: str, stream_seq: int) -> api.RawStreamMsg | None:
        try:
            return await self._js.get_msg(_NAME, stream_seq, subject, next=True)
        except NotFoundError:
            return None


def _subject(issue: IssueRef) -> str:
    return f"machinist.log.{issue.key}"
