"""What lists and loops read in place of the logs. None of it is the only copy of a fact."""

from collections.abc import Callable, Mapping
from itertools import takewhile

import msgspec
from nats.aio.client import Client

from machinist_events.copies import Copy
from machinist_events.faults import Fault
from machinist_events.issue import IssueRef
from machinist_events.streams import Stream


class Receipt(msgspec.Struct, frozen=True):
    """The publisher's word that it has shown a milestone on GitHub, or why it could not."""

    milestone: str
    fault: Fault | None = None
    recheck_ms: int = 0  # when to look again, because an earlier write may still land


class Shelf[T]:
    """One value per issue, in a key-value bucket. One that cannot be read counts as absent."""

    def __init__(self, client: Client, name: str, kind: type[T]) -> None:
        self._stream = Stream(client, f"KV_{name}")
        self._prefix = f"$KV.{name}."
        self.kind = kind
        self._decoder = msgspec.json.Decoder(kind)
        self._whole = self.copy()
        self._whole.observers.append(self._note)
        self._stamps: dict[IssueRef, int] = {}  # oldest first, counted by this copy itself
        self._stamp = 0

    async def put(self, issue: IssueRef, value: T) -> None:
        await self._stream.add(self._prefix + issue.key, msgspec.json.encode(value))

    async def replace(self, issue: IssueRef, value: T, revision: int) -> int:
        """Raises `ConflictError` unless the issue is still at this revision."""
        data = msgspec.json.encode(value)
        return await self._stream.write(self._prefix + issue.key, data, revision)

    async def forget(self, issue: IssueRef) -> None:
        await self._stream.add(self._prefix + issue.key, b"")

    async def get(self, issue: IssueRef) -> T | None:
        return (await self.entry(issue))[0]

    async def entry(self, issue: IssueRef) -> tuple[T | None, int]:
        """The value, and its revision."""
        stored = await self._stream.last(self._prefix + issue.key)
        return (self._decode(stored.data), stored.seq) if stored else (None, 0)

    def copy(self, keeps: Callable[[T], bool] = bool) -> Copy[T]:
        return Copy(self._stream, self._decode, keeps)

    async def all(self, only: IssueRef | None = None) -> Mapping[IssueRef, T]:
        """A view that later reads change. After the first call, only news is fetched."""
        if only:
            return {only: value} if (value := await self.get(only)) else {}
        await self._whole.catch_up()
        return self._whole.values

    async def news(self, cursor: int) -> tuple[dict[IssueRef, T | None], int]:
        """What has changed since a cursor, oldest first, and the next cursor. The first is 0."""
        values = await self.all()
        newer = list(takewhile(lambda each: each[1] > cursor, reversed(self._stamps.items())))
        return {issue: values.get(issue) for issue, _ in reversed(newer)}, self._stamp

    def _note(self, issue: IssueRef, _: T | None) -> None:
        self._stamp += 1
        self._stamps.pop(issue, None)
        self._stamps[issue] = self._stamp

    def _decode(self, data: bytes) -> T | None:
        try:
            return self._decoder.decode(data)
        except msgspec.DecodeError, UnicodeDecodeError:
            return None
