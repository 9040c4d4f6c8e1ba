"""What lists and loops read in place of the logs. None of it is the only copy of a fact."""

import asyncio
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import msgspec
from nats.aio.client import Client

from machinist_events.clock import steady_s
from machinist_events.faults import Fault
from machinist_events.issue import IssueRef
from machinist_events.streams import Stream

_NEWS_WORTH_SAVING = 200
_IDENTIFY_EVERY_S = 2  # an operator may delete the bucket, and rebuild it


class Receipt(msgspec.Struct, frozen=True):
    """The publisher's word that it has shown a milestone on GitHub, or why it could not."""

    milestone: str
    fault: Fault | None = None
    recheck_ms: int = 0  # when to look again, because an earlier write may still land


class _Snapshot[T](msgspec.Struct):
    stream: str
    revision: int
    values: list[tuple[IssueRef, T]]


class Shelf[T]:
    """One value per issue, in a key-value bucket. One that cannot be read counts as absent."""

    def __init__(self, client: Client, name: str, kind: type[T]) -> None:
        self._stream = Stream(client, f"KV_{name}")
        self._prefix = f"$KV.{name}."
        self._kind = kind
        self._decoder = msgspec.json.Decoder(kind)
        self._values: dict[IssueRef, T] = {}
        self._stamps: dict[IssueRef, int] = {}  # oldest first, counted by this copy itself
        self._stamp = 0
        self._revision = 0
        self._identity = ""
        self._identified_at = -math.inf
        self._reading = asyncio.Lock()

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

    async def all(self, only: IssueRef | None = None) -> Mapping[IssueRef, T]:
        """A view that later reads change. After the first call, only news is fetched."""
        if only:
            return {only: value} if (value := await self.get(only)) else {}
        await self._catch_up()
        return self._values

    async def all_by_way_of(self, file: Path) -> Mapping[IssueRef, T]:
        """For a command's only read: a copy in this file spares it the values that it has had."""
        kind = _Snapshot[self._kind]  # type: ignore[name-defined]
        with suppress(OSError, msgspec.DecodeError):
            saved = msgspec.msgpack.decode(file.read_bytes(), type=kind)
            self._identity, self._revision = saved.stream, saved.revision
            self._values = dict(saved.values)
        values = await self.all()
        if self._stamp > _NEWS_WORTH_SAVING:
            fresh = _Snapshot(self._identity, self._revision, list(values.items()))
            with suppress(OSError):
                draft = file.with_suffix(f".{os.getpid()}")
                draft.write_bytes(msgspec.msgpack.encode(fresh))
                draft.replace(file)
        return values

    async def news(self, cursor: int) -> tuple[dict[IssueRef, T | None], int]:
        """What has changed since a cursor, oldest first, and the next cursor. The first is 0."""
        await self._catch_up()
        newer = list(takewhile(lambda each: each[1] > cursor, reversed(self._stamps.items())))
        return {issue: self._values.get(issue) for issue, _ in reversed(newer)}, self._stamp

    async def _catch_up(self) -> None:
        async with self._reading:
            if steady_s() - self._identified_at > _IDENTIFY_EVERY_S:
                await self._start_over_if_remade()
            async for stored in self._stream.since(self._revision):
                with suppress(ValueError):  # not every subject that NATS takes is an issue's
                    issue = IssueRef.from_key(stored.subject.removeprefix(self._prefix))
                    self._note(issue, self._decode(stored.data))
                self._revision = stored.seq

    async def _start_over_if_remade(self) -> None:
        if (identity := await self._stream.identity()) != self._identity:
            for issue in list(self._values):
                self._note(issue, None)
            self._identity, self._revision = identity, 0
        self._identified_at = steady_s()

    def _note(self, issue: IssueRef, value: T | None) -> None:
        self._stamp += 1
        self._stamps.pop(issue, None)
        self._stamps[issue] = self._stamp
        self._values.pop(issue, None)
        if value:
            self._values[issue] = value

    def _decode(self, data: bytes) -> T | None:
        try:
            return self._decoder.decode(data)
        except msgspec.DecodeError, UnicodeDecodeError:
            return None
