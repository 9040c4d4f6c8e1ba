"""The few ways in which a JetStream stream is read and written.

Single reads go to the stream's leader, because a direct get can miss an acknowledged write.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import APIError

from machinist_events import full_disk
from machinist_events.outages import OUTAGES
from machinist_events.pull import drain

_NO_MESSAGE = 10037
_WRONG_SEQUENCE = (10071, 10164)
_ONE_BY_ONE_MAX = 32  # past this many, a consumer is quicker
_TIMEOUT_S = 5


class ConflictError(Exception):
    """The subject has changed since it was read, perhaps by this very write."""


class Stored(msgspec.Struct):
    subject: str
    seq: int
    data: bytes = b""


class _Answer(msgspec.Struct):
    seq: int = 0
    created: str = ""
    message: Stored | None = None
    error: dict[str, Any] | None = None


_ANSWERS = msgspec.json.Decoder(_Answer)


class Stream:
    def __init__(self, client: Client, name: str) -> None:
        self.js = client.jetstream()
        self._client = client
        self._name = name

    async def add(self, subject: str, data: bytes) -> None:
        await self._store(subject, data, None)

    async def write(self, subject: str, data: bytes, after_seq: int) -> int:
        """Only if the subject's last message is this one; 0 stands for none."""
        expected = {api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value: str(after_seq)}
        return await self._store(subject, data, expected)

    async def _store(self, subject: str, data: bytes, headers: dict[str, str] | None) -> int:
        answer = await self._ask(subject, data, headers)
        if answer.error and answer.error.get("err_code") in _WRONG_SEQUENCE:
            raise ConflictError
        if answer.error:
            full_disk.check(answer.error.get("description", ""))
            APIError.from_error(answer.error)
        return answer.seq

    async def next(self, subject: str, after_seq: int) -> Stored | None:
        return await self._get(subject, after_seq + 1)

    async def last(self, subject: str) -> Stored | None:
        return await self._get(subject, None)

    async def identity(self) -> str:
        """It differs once the stream has been made again, and its sequence has started over."""
        answer = await self._ask(f"$JS.API.STREAM.INFO.{self._name}", b"")
        if answer.error:
            APIError.from_error(answer.error)
        return answer.created

    def since(self, seq: int, *, with_data: bool = True) -> AsyncIterator[Stored]:
        """Every message after this one, of any subject."""
        return self.read(">", seq, _ONE_BY_ONE_MAX if seq else 1, with_data=with_data)

    async def read(
        self, subject: str, seq: int, one_by_one_max: int | None, *, with_data: bool = True
    ) -> AsyncIterator[Stored]:
        """Those after this one. A consumer takes over past so many, unless that is None."""
        taken = 0
        while message := await self.next(subject, seq):
            yield message
            seq = message.seq
            if (taken := taken + 1) == one_by_one_max:  # and go on, as its replica may lag
                async for message in self._in_bulk(subject, seq, with_data):
                    yield message
                    seq = message.seq

    async def _in_bulk(self, subject: str, seq: int, with_data: bool) -> AsyncIterator[Stored]:
        config = api.ConsumerConfig(
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=seq + 1,
            filter_subject=None if subject == ">" else subject,
            ack_policy=api.AckPolicy.NONE,
            headers_only=not with_data,
            mem_storage=True,
            inactive_threshold=30,
        )
        consumer = await self.js.add_consumer(self._name, config)
        left, delivered = consumer.num_pending or 0, 0
        with suppress(*OUTAGES):  # what is left is then read one by one
            while left > 0 and (batch := await drain(self._client, self._name, consumer.name)):
                for message in batch:
                    *_, stream_seq, consumer_seq, _, pending = message.reply.split(".")
                    if int(consumer_seq) != (delivered := delivered + 1):
                        return  # one was lost on the way
                    yield Stored(message.subject, int(stream_seq), message.data)
                    left = min(left - 1, int(pending))
            await self.js.delete_consumer(self._name, consumer.name)

    async def _get(self, subject: str, seq: int | None) -> Stored | None:
        wanted = {"last_by_subj": subject} if seq is None else {"next_by_subj": subject, "seq": seq}
        answer = await self._ask(
            f"$JS.API.STREAM.MSG.GET.{self._name}", msgspec.json.encode(wanted)
        )
        if answer.error and answer.error.get("err_code") != _NO_MESSAGE:
            APIError.from_error(answer.error)  # a stream that is missing is not an empty one
        return answer.message

    async def _ask(
        self, subject: str, data: bytes, headers: dict[str, str] | None = None
    ) -> _Answer:
        """The hottest calls there are, and the library's own are slow to read their answers."""
        reply = await self._client.request(subject, data, _TIMEOUT_S, headers=headers)
        return _ANSWERS.decode(reply.data)
