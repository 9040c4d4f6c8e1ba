"""How the other services speak to the orchestrator. Every request is safe to repeat.

The subject names the caller, so that NATS permissions can keep one service from posing as another.
"""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Literal, cast

import msgspec
from nats.aio.client import Client
from nats.aio.msg import Msg

from machinist_events.blobs import Blobs
from machinist_events.clock import steady_s
from machinist_events.faults import Fault, FaultError
from machinist_events.full_disk import FullDiskError
from machinist_events.issue import IssueRef
from machinist_events.log import MESSAGE_BYTES_MAX
from machinist_events.outages import OUTAGES, leaving
from machinist_events.schema import Input
from machinist_events.steps import Worker
from machinist_events.story import Story
from machinist_telemetry.context import Anchor, Scope, trace_headers
from machinist_telemetry.messaging import message_span

type Caller = Worker | Literal["intake"]

_TRY_S = 5
_PATIENCE_S = 60
_BLOB_HEADER = "Machinist-Blob"
_INBOXES = ("_INBOX.", "_R_.")  # in our own account, and in another
_logger = logging.getLogger(__name__)


class Tell(msgspec.Struct, frozen=True, tag="tell"):
    """Answered once the input is in the log, or known to change nothing."""

    event: Input


class Claim(msgspec.Struct, frozen=True, tag="claim"):
    step: str
    attempt: int


class Renew(Claim, frozen=True, tag="renew"): ...


class Recall(msgspec.Struct, frozen=True, tag="recall"):
    at: int | None = None  # as it stood after this event


type Request = Tell | Claim | Renew | Recall


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    stop: bool = False
    story: Story | None = None
    fault: Fault | None = None


type Clerk = Callable[[Caller, IssueRef, Request], Awaitable[Answer]]

_REQUESTS: msgspec.json.Decoder[Request] = msgspec.json.Decoder(Request)
_ANSWERS = msgspec.json.Decoder(Answer)


class Desk:
    def __init__(self, client: Client, blobs: Blobs, lane: str) -> None:
        self._client = client
        self._blobs = blobs
        self._prefix = f"machinist.ask.{lane}"

    async def tell(self, caller: Caller, issue: IssueRef, event: Input) -> None:
        await self.ask(caller, issue, Tell(event))

    async def recall(self, caller: Caller, issue: IssueRef, at: int | None = None) -> Story | None:
        return (await self.ask(caller, issue, Recall(at))).story

    async def is_attended(self, issue: IssueRef) -> bool:
        try:
            await self.ask("intake", issue, Recall(), patience_s=0)
        except FaultError:
            return False
        return True

    async def ask(
        self, caller: Caller, issue: IssueRef, request: Request, patience_s: float = _PATIENCE_S
    ) -> Answer:
        data, headers = await self._pack(request)
        headers = (headers or {}) | trace_headers() or None
        subject = f"{self._prefix}.{caller}.{issue.key}"
        deadline = steady_s() + patience_s
        while True:
            try:
                reply = await self._client.request(subject, data, _TRY_S, headers=headers)
                answer = _ANSWERS.decode(await self._unpack(reply))
                break
            except OUTAGES as error:
                if steady_s() >= deadline:
                    raise FaultError(
                        f"The orchestrator does not answer ({error})",
                        "Check NATS and its disk, then run again.",
                        kind="transient",
                    ) from error
                await asyncio.sleep(0.05)
        if fault := answer.fault:
            raise FaultError(fault.cause, fault.remedy, kind=fault.kind)
        return answer

    async def attend(self, clerk: Clerk) -> None:
        """Answer requests, side by side, until cancelled."""
        tasks, is_open = asyncio.TaskGroup(), True

        async def take(message: Msg) -> None:
            # NATS lets a caller name any reply subject, and we would write there as ourselves.
            if is_open and message.reply.startswith(_INBOXES):
                with Scope("orchestrator", Anchor.in_headers(message.headers)):
                    tasks.create_task(self._answer(clerk, message), eager_start=True)

        requests = f"{self._prefix}.*.*"
        async with tasks, leaving(await self._client.subscribe(requests, "orchestrator", take)):
            try:
                await asyncio.Event().wait()
            finally:
                is_open = False

    async def _answer(self, clerk: Clerk, message: Msg) -> None:
        *_, caller, key = message.subject.split(".")
        try:
            try:
                request = _REQUESTS.decode(await self._unpack(message))
                is_news = isinstance(request, Tell)  # the rest come every second, and only read
                with message_span("process", message.subject) if is_news else nullcontext():
                    answer = await clerk(cast(Caller, caller), IssueRef.from_key(key), request)
            except FaultError as error:
                answer = Answer(fault=error.fault)
            data, headers = await self._pack(answer)
            await self._client.publish(message.reply, data, headers=headers)
        except FullDiskError:
            pass  # its caller will ask again
        except Exception:
            _logger.exception("left a request about %s unanswered; its caller will ask again", key)

    async def _pack(self, value: Request | Answer) -> tuple[bytes, dict[str, str] | None]:
        data = msgspec.json.encode(value)
        if len(data) <= MESSAGE_BYTES_MAX:
            return data, None
        digest = hashlib.sha256(data).hexdigest()
        if not await self._blobs.is_whole(digest):  # every poll asks for the same story
            await self._blobs.put(data)
        return b"", {_BLOB_HEADER: digest}

    async def _unpack(self, message: Msg) -> bytes:
        digest = (message.headers or {}).get(_BLOB_HEADER)
        return await self._blobs.get(digest) if digest else message.data
