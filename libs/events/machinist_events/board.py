"""Each issue's latest status, and how far GitHub reflects it. Both can be deleted and rebuilt."""

import msgspec
from nats.js.errors import KeyNotFoundError
from nats.js.kv import KeyValue

from machinist_events.faults import Fault
from machinist_events.issue import IssueRef
from machinist_events.status import Status

STATUS_BUCKET = "machinist-status"
RECEIPT_BUCKET = "machinist-receipts"


class Receipt(msgspec.Struct, frozen=True):
    """The publisher's word that it has shown a milestone on GitHub, or why it could not."""

    milestone: str
    fault: Fault | None = None


class Shelf[T]:
    """One value per issue."""

    def __init__(self, bucket: KeyValue, kind: type[T]) -> None:
        self._bucket = bucket
        self._decoder = msgspec.json.Decoder(kind)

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

    async def all(self) -> dict[IssueRef, T]:
        state = (await self._bucket.status()).stream_info.state
        values: dict[IssueRef, T] = {}
        if not state.messages:
            return values
        watcher = await self._bucket.watchall()
        revision = 0
        while revision < state.last_seq:  # the client's own "that is all" can come too early
            if entry := await watcher.updates():  # type: ignore[no-untyped-call]
                revision = entry.revision
                if entry.value:
                    values[IssueRef.from_key(entry.key)] = self._decoder.decode(entry.value)
        await watcher.stop()  # type: ignore[no-untyped-call]
        return values


type Statuses = Shelf[Status]
type Receipts = Shelf[Receipt]
