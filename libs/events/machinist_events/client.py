"""A client whose calls to JetStream outlast a restart of the server, which forgets them.

Nearly all our traffic is requests, so they also skip what the library's own spend most of their
time on: a random inbox each, and a cancellation scope.
"""

import asyncio
from itertools import count
from typing import Any, override

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

_REPEATS_MAX = 3
_NO_RESPONDERS = "503"


class SteadyClient(Client):
    def __init__(self) -> None:
        super().__init__()
        self._inbox = ""
        self._serials = count()
        self._awaited: dict[str, asyncio.Future[Msg]] = {}

    @override
    async def request(
        self,
        subject: str,
        payload: bytes = b"",
        timeout: float = 0.5,
        old_style: bool = False,
        headers: dict[str, Any] | None = None,
    ) -> Msg:
        # A conditional write has headers. Whoever makes one must learn that it is in doubt.
        may_repeat = not headers and subject.startswith(("$JS.API.", "$KV."))
        for _ in range(_REPEATS_MAX if may_repeat else 0):
            reconnects = self.stats["reconnects"]
            try:
                return await self._ask(subject, payload, timeout, headers)
            except nats.errors.TimeoutError:
                if self.stats["reconnects"] == reconnects:
                    raise
        return await self._ask(subject, payload, timeout, headers)

    async def _ask(
        self, subject: str, payload: bytes, timeout_s: float, headers: dict[str, Any] | None
    ) -> Msg:
        if not self._inbox:
            self._inbox = self.new_inbox()
            await self.subscribe(f"{self._inbox}.*", cb=self._hand_over)
        loop, address = asyncio.get_running_loop(), f"{self._inbox}.{next(self._serials)}"
        answer = self._awaited[address] = loop.create_future()
        alarm = loop.call_later(timeout_s, _give_up, answer)
        try:
            await self.publish(subject, payload, address, headers)
            message: Msg = await answer
        finally:
            alarm.cancel()
            del self._awaited[address]
        if message.headers and message.headers.get("Status") == _NO_RESPONDERS:
            raise nats.errors.NoRespondersError
        return message

    async def _hand_over(self, message: Msg) -> None:
        if (answer := self._awaited.get(message.subject)) and not answer.done():
            answer.set_result(message)


def _give_up(answer: asyncio.Future[Msg]) -> None:
    if not answer.done():
        answer.set_exception(nats.errors.TimeoutError())
