"""One connection to NATS, and everything that the services share through it.

Requests and work travel in a lane. Servers share one; `machinist run` has a lane for its one issue,
so it never takes another's steps. The log, the blobs and the shelves are common to all.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from machinist_events import blobs, board, log, queue
from machinist_events.client import SteadyClient
from machinist_events.copies import Copy
from machinist_events.desk import Desk
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef, Ruling
from machinist_events.outages import OUTAGES
from machinist_events.status import Listing, Status
from machinist_events.storage import RECEIPTS, RULINGS, STATUSES, Storage

_CONNECT_TIMEOUT_S = 5
_logger = logging.getLogger(__name__)


class Activity(msgspec.Struct, frozen=True, omit_defaults=True):
    """A hint that an issue has changed, or what a step is doing. It may be lost.

    A step with no text says only that its worker is still at it.
    """

    step: str | None = None
    text: str = ""
    is_listed: bool = True  # whether the shelves have changed, and not only the log
    seq: int = 0  # of the last event
    is_queued: bool = False
    rests: bool = False
    unchecked_sha: str | None = None  # the head, if GitHub's checks are all that it lacks


type Listener = Callable[[IssueRef, Activity], None]

_ACTIVITIES = msgspec.json.Decoder(Activity)


@dataclass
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
    storage: Storage | None
    _sending: set[asyncio.Task[None]] = field(default_factory=set)
    _listeners: list[Listener] = field(default_factory=list)
    _is_subscribed: bool = False

    @classmethod
    def over(cls, client: Client, only: IssueRef | None, storage: Storage | None) -> Self:
        stored = blobs.Blobs(client)
        return cls(
            client,
            only,
            log.Log(client, board.Shelf(client, STATUSES, Listing)),
            stored,
            queue.Queue(client, _lane(only)),
            Desk(client, stored, _lane(only)),
            board.Shelf(client, STATUSES, Status),
            board.Shelf(client, RECEIPTS, board.Receipt),
            board.Shelf(client, RULINGS, Ruling),
            storage,
        )

    def owns(self, job: str | None) -> bool:
        """Jobs are the shared lane's. An issue without one is its `run`'s."""
        return (job is None) == (self.only is not None)

    async def news(self, cursor: int) -> tuple[dict[IssueRef, Status | None], int]:
        """As `Shelf.news`, with None also for an issue that is not in this lane."""
        if self.only:
            status, revision = await self.statuses.entry(self.only)
            return {self.only: status} if revision != cursor else {}, revision
        changes, cursor = await self.statuses.news(cursor)
        return {i: each if each and each.job else None for i, each in changes.items()}, cursor

    async def issues(self) -> dict[IssueRef, Status]:
        """The issues of this lane."""
        return {issue: each for issue, each in (await self.news(0))[0].items() if each}

    @cached_property
    def jobs(self) -> Copy[Status]:
        """The shared lane's issues that do not rest. The others, however many, cost nothing."""
        return self.statuses.copy(keeps=lambda each: bool(each.job) and not each.resting)

    async def unfinished(self) -> dict[IssueRef, Status]:
        if self.only:
            return {
                issue: each for issue, each in (await self.issues()).items() if not each.resting
            }
        await self.jobs.catch_up()
        return dict(self.jobs.values)

    def desk_of(self, only: IssueRef | None) -> Desk:
        return Desk(self.client, self.blobs, _lane(only))

    def announce(self, issue: IssueRef, step: str | None = None, text: str = "") -> None:
        sending = asyncio.create_task(self.hint(issue, Activity(step, text)))
        self._sending.add(sending)
        sending.add_done_callback(self._sending.discard)

    async def hint(self, issue: IssueRef, activity: Activity) -> None:
        with suppress(*OUTAGES):
            data = msgspec.json.encode(activity)
            await self.client.publish(f"machinist.activity.{issue.key}", data)

    @asynccontextmanager
    async def listening(self, hear: Listener) -> AsyncIterator[None]:
        self._listeners.append(hear)
        try:
            if not self._is_subscribed:
                self._is_subscribed = True
                subject = f"machinist.activity.{self.only.key if self.only else '*'}"
                await self.client.subscribe(subject, cb=self._deliver)
            yield
        finally:
            self._listeners.remove(hear)

    async def _deliver(self, message: Msg) -> None:
        issue = IssueRef.from_key(message.subject.rpartition(".")[2])
        activity = _ACTIVITIES.decode(message.data)
        for hear in self._listeners:
            hear(issue, activity)

    async def keep_up(
        self, look: Callable[[], Awaitable[None]], every_s: float, gather_s: float = 0
    ) -> None:
        """Look now, again `gather_s` after a shelf changes, and in any case this often."""
        news = asyncio.Event()

        def hear(_: IssueRef, activity: Activity) -> None:
            if activity.is_listed and not activity.step:
                news.set()

        async with self.listening(hear):
            while True:
                news.clear()
                try:
                    await look()
                except OUTAGES:
                    _logger.warning("NATS did not answer; looking again soon", exc_info=True)
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), every_s)
                await asyncio.sleep(gather_s)


@asynccontextmanager
async def connect(
    url: str, only: IssueRef | None, storage: Storage | None, **credentials: Any
) -> AsyncIterator[Bus]:
    """Without `storage`, make no stream: wait until another has."""
    client = SteadyClient()
    try:
        await _dial(client, url, credentials)
        await (storage.provide(client) if storage else Storage().wait(client))
        yield Bus.over(client, only, storage)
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


async def _dial(client: Client, url: str, credentials: dict[str, Any]) -> None:
    trouble = "no answer"

    async def note(error: Exception) -> None:
        nonlocal trouble
        trouble = str(error) or trouble
        _logger.warning("NATS: %r", error)

    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT_S):
            await client.connect(
                url,
                max_reconnect_attempts=-1,
                reconnect_time_wait=0.2,  # type: ignore[arg-type]
                ping_interval=10,
                error_cb=note,
                **credentials,
            )
    except (*OUTAGES, OSError) as error:
        if "authorization" in f"{error} {trouble}".lower():
            raise FaultError(
                "NATS refuses our credential", "Correct the user and its password under [nats]."
            ) from error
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
