"""One connection to NATS, and everything that the services share through it.

Requests and work travel in a lane. Servers share one; `machinist run` has a lane for its one issue,
so it never takes another's steps. The log, the blobs and the shelves are common to all.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import NotFoundError

from machinist_events import blobs, board, log, queue
from machinist_events.desk import Desk
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef, Ruling
from machinist_events.outages import OUTAGES, leaving
from machinist_events.status import Status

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
    statuses: board.Shelf[Status]
    receipts: board.Shelf[board.Receipt]
    rulings: board.Shelf[Ruling]  # those whose label the publisher has yet to take off
    _sending: set[asyncio.Task[None]] = field(default_factory=set)

    def owns(self, job: str | None) -> bool:
        """Jobs are the shared lane's. An issue without one is its `run`'s."""
        return (job is None) == (self.only is not None)

    async def issues(self) -> dict[IssueRef, Status]:
        """The issues of this lane."""
        statuses = await self.statuses.all(self.only)
        return {issue: each for issue, each in statuses.items() if self.only or each.job}

    def desk_of(self, only: IssueRef | None) -> Desk:
        return Desk(self.client, self.blobs, _lane(only))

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
        async with leaving(await self.client.subscribe(subject, cb=deliver)):
            yield

    async def keep_up(self, look: Callable[[], Awaitable[None]], every_s: float) -> None:
        """Look now, again whenever an issue changes, and in any case this often."""
        news = asyncio.Event()
        async with self.listening(lambda _, activity: None if activity.step else news.set()):
            while True:
                news.clear()
                try:
                    await look()
                except OUTAGES:
                    _logger.warning("NATS did not answer; looking again soon", exc_info=True)
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), every_s)


@asynccontextmanager
async def connect(url: str, only: IssueRef | None, **credentials: Any) -> AsyncIterator[Bus]:
    client = Client()
    try:
        await _dial(client, url, credentials)
        js = client.jetstream()
        for stream in (log.STREAM, queue.STREAM):
            await _provide(js, stream)
        stored = await blobs.open_blobs(js)
        yield Bus(
            client,
            only,
            log.Log(js),
            stored,
            queue.Queue(js, _lane(only)),
            Desk(client, stored, _lane(only)),
            await board.open_shelf(js, "machinist-status", Status),
            await board.open_shelf(js, "machinist-receipts", board.Receipt),
            await board.open_shelf(js, "machinist-rulings", Ruling),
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


def _lane(only: IssueRef | None) -> str:
    return only.key if only else "shared"


async def _provide(js: JetStreamContext, stream: api.StreamConfig) -> None:
    try:
        await js.stream_info(str(stream.name))
    except NotFoundError:
        await js.add_stream(stream)


async def _dial(client: Client, url: str, credentials: dict[str, Any]) -> None:
    trouble = "no answer"

    async def note(error: Exception) -> None:
        nonlocal trouble
        trouble = str(error) or trouble
        _logger.warning("NATS: %r", error)

    async def restore_queue() -> None:
        with suppress(*OUTAGES):
            await _provide(client.jetstream(), queue.STREAM)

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
