"""What lists and loops read in place of the logs. None of it is the only copy of a fact."""

import asyncio
from collections.abc import Mapping

import msgspec
from nats.js import JetStreamContext
from nats.js.errors import KeyNotFoundError, NotFoundError
from nats.js.kv import KeyValue

from machinist_events.faults import Fault
from machinist_events.issue import IssueRef


class Receipt(msgspec.Struct, frozen=True):
    """The publisher's word that it has shown a milestone on GitHub, or why it could not."""

    milestone: str
    fault: Fault | None = None


class Shelf[T]:
    """One value per issue, in a key-value bucket."""

    def __init__(self, js: JetStreamContext, name: str, bucket: KeyValue, kind: type[T]) -> None:
        self._js = js
        self._stream = f"KV_{name}"
        self._bucket = bucket
        self._decoder = msgspec.json.Decoder(kind)
        self._values: dict[IssueRef, T] = {}
        self._revision = 0
        self._reading = asyncio.Lock()

    async def put(self, issue: IssueRef, value: T) -> None:
        await self._bucket.put(issue.key, msgspec.json.encode(value))

    async def get(self, issue: IssueRef) -> T | None:
        try:
            entry = await self._bucket.get(issue.key)
        except KeyNotFoundError:
            return None
        return self._decoder.decode(entry.value or b"")

    async def forget(self, issue: IssueRef) -> None:
        await self._bucket.delete(issue.key)

    async def all(self, only: IssueRef | None = None) -> Mapping[IssueRef, T]:
        """Every value as of now. After the first call, only what has changed is fetched."""
        if only:
            return {only: value} if (value := await self.get(only)) else {}
        async with self._reading:
            await (self._read_changes() if self._revision else self._read_all())
            return dict(self._values)

    async def _read_all(self) -> None:
        state = (await self._js.stream_info(self._stream)).state
        if state.messages:
            watcher = await self._bucket.watchall()
            while self._revision < state.last_seq:  # the client's own "that is all" can be early
                if entry := await watcher.updates():  # type: ignore[no-untyped-call]
                    self._note(entry.key, entry.value, entry.revision)
            await watcher.stop()  # type: ignore[no-untyped-call]

    async def _read_changes(self) -> None:
        try:
            while True:
                message = await self._js.get_msg(self._stream, self._revision + 1, ">", next=True)
                self._note(str(message.subject).rpartition(".")[2], message.data, message.seq or 0)
        except NotFoundError:
            return

    def _note(self, key: str, data: bytes | None, revision: int) -> None:
        self._values.pop(issue := IssueRef.from_key(key), None)
        if data:
            self._values[issue] = self._decoder.decode(data)
        self._revision = revision


async def open_bucket(js: JetStreamContext, name: str, ttl_s: float | None = None) -> KeyValue:
    """A worker may lack the right to create what is already there."""
    try:
        return await js.key_value(name)
    except NotFoundError:
        return await js.create_key_value(bucket=name, ttl=ttl_s)


async def open_shelf[T](js: JetStreamContext, name: str, kind: type[T]) -> Shelf[T]:
    return Shelf(js, name, await open_bucket(js, name), kind)
