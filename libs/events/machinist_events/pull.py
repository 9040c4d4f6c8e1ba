"""Messages from a pull consumer.

The library's `fetch` spends a task and a timer on each, and sits out its whole timeout when a batch
comes up short.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from itertools import count

from nats.aio.client import Client
from nats.aio.msg import Msg

from machinist_events.outages import OUTAGES, leaving

_POLL_S = 2
_GRACE_S = 0.25  # for the server to say that a poll is over
_BACK_OFF_S = 0.05
_REQUEST = b'{"batch":1,"expires":%d}' % (_POLL_S * 10**9)
_BATCH = 1000
_DRAIN = b'{"batch":%d,"no_wait":true}' % _BATCH


async def drain(client: Client, stream: str, consumer: str) -> list[Msg]:
    """A batch of what is there now. Should the server fall silent, as much as it has sent."""
    messages: list[Msg] = []
    over = asyncio.Event()

    async def receive(message: Msg) -> None:
        if message.reply:  # it ends in the count of those still pending; a status has none
            messages.append(message)
        if not message.reply or message.reply.endswith(".0") or len(messages) == _BATCH:
            over.set()

    async with leaving(await client.subscribe(inbox := client.new_inbox(), cb=receive)):
        await client.publish(_next(stream, consumer), _DRAIN, inbox)
        with suppress(TimeoutError):
            await asyncio.wait_for(over.wait(), _POLL_S)
    return messages


async def pull(
    client: Client, stream: str, consumer: str, *, is_clustered: bool
) -> AsyncGenerator[Msg]:
    """One at a time, and none is asked for before the caller waits for it."""
    inbox = _Inbox(client, _next(stream, consumer))
    async with leaving(await client.subscribe(f"{inbox.prefix}.*", cb=inbox.receive)):
        try:
            while True:
                if message := await inbox.poll():
                    yield message
                else:
                    await asyncio.sleep(_BACK_OFF_S)
        except asyncio.CancelledError:
            # A cluster keeps a poll open after its sender has left, and would deliver to nobody.
            if is_clustered and (message := await inbox.outcome()):
                await _hand_back(message)
            raise


async def _hand_back(message: Msg) -> None:
    """Left to expire, it would cost an attempt. This way the sweep queues the same one again."""
    with suppress(*OUTAGES):
        await message.ack()


def _next(stream: str, consumer: str) -> str:
    return f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}"


class _Inbox:
    def __init__(self, client: Client, subject: str) -> None:
        self.prefix = client.new_inbox()
        self._client, self._subject = client, subject
        self._serials = count()
        self._address: str | None = None  # of the poll that is open
        self._alarm: asyncio.TimerHandle | None = None
        self._outcomes: asyncio.Queue[Msg | None] = asyncio.Queue()

    async def poll(self) -> Msg | None:
        if self._client.is_connected:  # or they would pile up, and all open at once
            self._address = f"{self.prefix}.{next(self._serials)}"
            self._alarm = asyncio.get_running_loop().call_later(_POLL_S + _GRACE_S, self._end, None)
            with suppress(*OUTAGES):
                await self._client.publish(self._subject, _REQUEST, self._address)
        return await self.outcome()

    async def outcome(self) -> Msg | None:
        if self._address is None and self._outcomes.empty():
            return None
        return await self._outcomes.get()

    async def receive(self, message: Msg) -> None:
        if message.reply and self._address:
            self._end(message)
        elif message.reply:  # for a poll that was given up when the server fell silent
            await _hand_back(message)
        elif message.subject == self._address:  # a status: the poll ran out, or nobody took it
            self._end(None)

    def _end(self, outcome: Msg | None) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._address = self._alarm = None
        self._outcomes.put_nowait(outcome)
