"""One connection to NATS, and everything that the services share through it.

Requests and work travel in a lane. `machinist run` has a lane for its one issue, so it never takes
another's steps. The log, the blobs and the statuses are common to all lanes.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from machinist_events import blobs, board, log, queue
from machinist_events.desk import Desk
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.status import Status

OUTAGES = (nats.errors.Error, TimeoutError)
_CONNECT_TIMEOUT_S = 5
_logger = logging.getLogger(__name__)


class Activity(msgspec.Struct, frozen=True):
    """A hint that something changed, or what a step is doing. It is not stored, and may be lost."""

    step: str | None = None
    text: str = ""


@dataclass(frozen=True)
class Bus:
    client: Client
    only: IssueRef | None
    log: log.Log
    blobs: blobs.Blobs
    queue: queue.Queue
    desk: Desk
    statuses: board.Statuses
    receipts: board.Receipts
    _sending: set[asyncio.Task[None]] = field(default_factory=set)

    async def issues(self) -> list[IssueRef]:
        """The issues of this lane."""
        return [self.only] if self.only else list(await self.statuses.all())

    def announce(self, issue: IssueRef, step: str | None = None, text: str = "") -> None:
        async def send(activity: bytes) -> None:
            with suppress(*OUTAGES):
                await self.client.publish(f"machinist.activity.{issue.key}", activity)

        sending = asyncio.create_task(send(msgspec.json.encode(Activity(step, text))))
        self._sending.add(sending)
        sending.add_done_callback(self._sending.discard)

    @asynccontextmanager
    async def listening(self, hear: Callable[[IssueRef, Activity], None]) -> AsyncIterator[None]:
        async def deliver(message: Msg) -> None:
            issue = IssueRef.from_key(message.subject.rpartition(".")[2])
            hear(issue, msgspec.json.decode(message.data, type=Activity))

        subject = f"machinist.activity.{self.only.key if self.only else '*'}"
        subscription = await self.client.subscribe(subject, cb=deliver)
        try:
            yield
        finally:
            with suppress(*OUTAGES):
                await subscription.unsubscribe()


@asynccontextmanager
async def connect(url: str, only: IssueRef | None, **credentials: Any) -> AsyncIterator[Bus]:
    client = Client()
    try:
        await _dial(client, url, credentials)
        js = client.jetstream()
        await js.add_stream(log.STREAM)
        await js.add_stream(queue.STREAM)
        stored = blobs.Blobs(await js.create_object_store(blobs.BUCKET))
        lane = only.key if only else "shared"
        yield Bus(
            client,
            only,
            log.Log(js),
            stored,
            queue.Queue(js, lane),
            Desk(client, stored, lane),
            board.Shelf(await js.create_key_value(bucket=board.STATUS_BUCKET), Status),
            board.Shelf(await js.create_key_value(bucket=board.RECEIPT_BUCKET), board.Receipt),
        )
    except nats.errors.Error as error:
        raise FaultError(
            f"NATS failed ({error})",
            "Check that it runs with JetStream and has disk space, then run again.",
            kind="transient",
        ) from error
    finally:
        with suppress(*OUTAGES, OSError):
            await client.close()


async def _dial(client: Client, url: str, credentials: dict[str, Any]) -> None:
    trouble = "no answer"

    async def note(error: Exception) -> None:
        nonlocal trouble
        trouble = str(error) or trouble
        _logger.warning("NATS: %r", error)

    async def restore_queue() -> None:
        await client.jetstream().add_stream(queue.STREAM)

    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            await client.connect(
                url,
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]
                ping_interval=10,
                error_cb=note,
                reconnected_cb=restore_queue,
                **credentials,
            )
    except (*OUTAGES, OSError) as error:
        raise FaultError(
            f"Cannot connect to NATS ({str(error) or trouble})",
            "Start it, or correct [nats] in the configuration.",
            kind="transient",
        ) from error
    version = client.connected_server_version
    if (version.major, version.minor) < (2, 10):
        raise FaultError(
            f"NATS {version.major}.{version.minor} cannot sync each append to disk",
            "Use nats-server 2.10 or later.",
        )
