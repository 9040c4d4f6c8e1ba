"""Steps waiting for a worker. The queue is derived from the log, so it lives in memory.

A step's attempt has a subject of its own, which holds one message until that is acknowledged. So
enqueueing it again does nothing, and the unacknowledged message is the worker's lease.
"""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import get_args

import msgspec
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from machinist_events.issue import IssueRef
from machinist_events.pull import pull
from machinist_events.steps import DUTIES, Worker
from machinist_events.story import Step
from machinist_telemetry.context import Anchor, Scope
from machinist_telemetry.messaging import message_span, waited

_NAME = "MACHINIST_WORK"
STREAM = api.StreamConfig(
    _NAME,
    subjects=["machinist.work.>"],
    retention=api.RetentionPolicy.WORK_QUEUE,
    storage=api.StorageType.MEMORY,
    max_msgs_per_subject=1,
    discard=api.DiscardPolicy.NEW,
    discard_new_per_subject=True,
)
LEASE_S = 15
_IDLE_CONSUMER_S = 600
_SLOTS_MAX = 10_000
WORKERS: tuple[Worker, ...] = get_args(Worker.__value__)


class Ticket(msgspec.Struct, frozen=True):
    issue: IssueRef
    step: str
    attempt: int


_TICKETS = msgspec.json.Decoder(Ticket)


class Lease:
    def __init__(self, message: Msg) -> None:
        self.ticket = _TICKETS.decode(message.data)
        self._message = message

    @property
    def expired_before(self) -> bool:
        """Whether another worker took this attempt and fell silent."""
        return self._message.metadata.num_delivered > 1

    @contextmanager
    def traced(self, worker: Worker) -> Iterator[None]:
        """What is done in the block belongs to the trace that the ticket names."""
        message = self._message
        with Scope(worker, Anchor.in_headers(message.headers)):
            if not self.expired_before:
                waited(message.subject, message.metadata.timestamp)
            with message_span("process", message.subject):
                yield

    async def renew(self) -> None:
        await self._message.in_progress()

    async def release(self) -> None:
        await self._message.ack()


class Queue:
    def __init__(self, client: Client, lane: str) -> None:
        self._client = client
        self._js = client.jetstream()
        self._lane = lane

    async def put(self, issue: IssueRef, step: Step, run_id: str, *, is_new: bool = True) -> None:
        """It waits for no answer: the sweep puts every open step again."""
        subject = f"{self._subjects(DUTIES[step.kind].worker)}.{issue.key}.{step.id}.{step.attempt}"
        ticket = msgspec.json.encode(Ticket(issue, step.id, step.attempt))
        anchor = Anchor.of(run_id, step.id, step.attempt)
        with Scope("orchestrator", anchor if is_new else None), message_span("send", subject):
            await self._client.publish(subject, ticket, headers=anchor.headers)

    async def clear(self) -> None:
        """Forget every lease, for a caller who knows that the lane's workers are all dead."""
        for worker in WORKERS:
            with suppress(NotFoundError):
                await self._js.delete_consumer(_NAME, self._consumer(worker))
            with suppress(NotFoundError):  # a restart of NATS has cleared it already
                await self._js.purge_stream(_NAME, subject=f"{self._subjects(worker)}.>")

    async def provide(self, lease_s: float) -> None:
        """The orchestrator makes the consumers, so that no worker needs the right to."""
        for worker in WORKERS:
            try:
                await self._js.consumer_info(_NAME, self._consumer(worker))
            except NotFoundError:
                config = api.ConsumerConfig(
                    durable_name=self._consumer(worker),
                    filter_subject=f"{self._subjects(worker)}.>",
                    ack_wait=lease_s,
                    max_ack_pending=-1,
                    max_waiting=_SLOTS_MAX,
                    inactive_threshold=_IDLE_CONSUMER_S,
                )
                await self._js.add_consumer(_NAME, config)

    async def idle_slots(self, worker: Worker) -> int:
        """How many steps workers of this kind are asking for right now."""
        try:
            return (await self._js.consumer_info(_NAME, self._consumer(worker))).num_waiting or 0
        except NotFoundError:
            return 0

    async def backlog(self, worker: Worker) -> tuple[int, float | None]:
        """How many steps no worker has taken, and since when the oldest has waited, in ms."""
        consumer = await self._js.consumer_info(_NAME, self._consumer(worker))
        seq = (consumer.delivered.stream_seq if consumer.delivered else 0) + 1
        with suppress(NotFoundError):
            oldest = await self._js.get_msg(_NAME, seq, f"{self._subjects(worker)}.>", next=True)
            if oldest.time:
                return consumer.num_pending or 0, oldest.time.timestamp() * 1000
        return 0, None

    async def leases(self, worker: Worker, *, is_clustered: bool = False) -> AsyncGenerator[Lease]:
        """Take one step each time that the caller asks, never ahead of it."""
        messages = pull(self._client, _NAME, self._consumer(worker), is_clustered=is_clustered)
        async with aclosing(messages):
            async for message in messages:
                yield Lease(message)

    def _subjects(self, worker: Worker) -> str:
        return f"machinist.work.{self._lane}.{worker}"

    def _consumer(self, worker: Worker) -> str:
        return f"{self._lane.replace('/', '+')}+{worker}"
