"""Steps waiting for a worker. The queue is derived from the log, so it lives in memory.

A step's attempt has a subject of its own, which holds one message until that is acknowledged. So
enqueueing it again does nothing, and the unacknowledged message is the worker's lease.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

import msgspec
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from machinist_events.issue import IssueRef
from machinist_events.outages import OUTAGES, leaving
from machinist_events.steps import DUTIES, Worker
from machinist_events.story import Step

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
_ALREADY_QUEUED = 10077
_POLL_S = 2
_IDLE_CONSUMER_S = 600


class Ticket(msgspec.Struct, frozen=True):
    issue: IssueRef
    step: str
    attempt: int


@dataclass(frozen=True)
class Lease:
    ticket: Ticket
    _message: Msg

    @property
    def expired_before(self) -> bool:
        """Whether another worker took this attempt and fell silent."""
        return self._message.metadata.num_delivered > 1

    async def renew(self) -> None:
        await self._message.in_progress()

    async def release(self) -> None:
        await self._message.ack()


class Queue:
    def __init__(self, js: JetStreamContext, lane: str) -> None:
        self._js = js
        self._lane = lane

    async def put(self, issue: IssueRef, step: Step) -> None:
        subject = f"{self._subjects(DUTIES[step.kind].worker)}.{issue.key}.{step.id}.{step.attempt}"
        try:
            await self._js.publish(
                subject, msgspec.json.encode(Ticket(issue, step.id, step.attempt))
            )
        except APIError as error:
            if error.err_code != _ALREADY_QUEUED:
                raise

    async def clear(self) -> None:
        """Forget every lease, for a caller who knows that the lane's workers are all dead."""
        for worker in get_args(Worker.__value__):
            with suppress(NotFoundError):
                await self._js.delete_consumer(_NAME, self._consumer(worker))
            await self._js.purge_stream(_NAME, subject=f"{self._subjects(worker)}.>")

    async def has_idle(self, worker: Worker) -> bool:
        """Whether a worker of this kind is asking for a step right now."""
        try:
            return bool((await self._js.consumer_info(_NAME, self._consumer(worker))).num_waiting)
        except NotFoundError:
            return False

    async def leases(self, worker: Worker, lease_s: float) -> AsyncGenerator[Lease]:
        """Take one step each time that the caller asks, never ahead of it."""
        config = api.ConsumerConfig(
            durable_name=self._consumer(worker),
            filter_subject=f"{self._subjects(worker)}.>",
            ack_wait=lease_s,
            max_ack_pending=-1,
            inactive_threshold=_IDLE_CONSUMER_S,
        )
        puller = await self._js.pull_subscribe_bind(self._consumer(worker), _NAME)
        async with leaving(puller):
            while True:
                with suppress(*OUTAGES):  # which include a poll that found nothing
                    await self._js.add_consumer(_NAME, config)  # a restart of the server loses it
                    while True:
                        for message in await puller.fetch(timeout=_POLL_S):
                            yield Lease(msgspec.json.decode(message.data, type=Ticket), message)
                await asyncio.sleep(0.02)

    def _subjects(self, worker: Worker) -> str:
        return f"machinist.work.{self._lane}.{worker}"

    def _consumer(self, worker: Worker) -> str:
        return f"{self._lane.replace('/', '+')}+{worker}"
