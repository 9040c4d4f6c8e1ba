"""A process in a pod, over the API server's WebSocket. Its input closes when the socket does."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from httpx2.websockets import AsyncWebSocketSession, WebSocketUpgradeError

from machinist_events.faults import FaultError
from machinist_events.tasks import beside
from machinist_sandbox.backend import CHUNK_BYTES, Sink
from machinist_sandbox.kubernetes import causes
from machinist_sandbox.kubernetes.api import Api

_PROTOCOL = "v5.channel.k8s.io"  # the first that can close standard input alone
_STDIN, _CLOSE_STDIN = b"\x00", b"\xff\x00"
_STDOUT, _STDERR, _STATUS = 1, 2, 3
_MESSAGE_MAX_BYTES = 1024 * 1024
_QUEUED_MAX = 16

type Explain = Callable[[str], Awaitable[FaultError]]


class Stream:
    """A `backend.Process`, except that closing it does not end the process."""

    def __init__(self, explain: Explain) -> None:
        self.ended = asyncio.Event()
        self.exit_code: int | None = None
        self.failure = "the connection was cut"
        self._explain = explain
        self._refusal: FaultError | None = None
        self._session: AsyncWebSocketSession | None = None
        self._settled = asyncio.Event()
        self._input_closed = asyncio.Event()

    async def send(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            await self._send(_STDIN + data[start : start + CHUNK_BYTES])

    def close_input(self) -> None:
        self._input_closed.set()

    async def wait(self) -> int:
        await self.ended.wait()
        if self.exit_code is None:
            raise await self._explain(f"A process in the sandbox's pod was lost: {self.failure}")
        return self.exit_code

    async def _send(self, message: bytes) -> None:
        if self._session and not self.ended.is_set():
            with suppress(Exception):  # whatever cut the connection, reading reports it
                await self._session.send_bytes(message)

    async def _converse(
        self, api: Api, path: str, query: Mapping[str, Any], stdout: Sink, stderr: Sink
    ) -> None:
        """In a task of its own, because the session cancels the task that opened it."""
        try:
            async with api.sockets.websocket(
                path,
                params={**query, "stdin": True, "stdout": True, "stderr": True},
                subprotocols=[_PROTOCOL],
                max_message_size_bytes=_MESSAGE_MAX_BYTES,
                queue_size=_QUEUED_MAX,
                keepalive_ping_timeout_seconds=None,  # an answer waits behind input that is unread
            ) as session:
                self._session = session
                self._settled.set()
                async with beside(self._close_input()):
                    try:
                        await self._receive(session, stdout, stderr)
                    finally:
                        _cut(session)
        except WebSocketUpgradeError as error:
            code = error.response.status_code
            self.failure = f"the API server answered {code} (streams need Kubernetes 1.30 or later)"
            if code in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN):
                message = f"this account cannot use resource pods/{path.rpartition('/')[2]}"
                self._refusal = causes.refusal(code, message, api.namespace)
        except Exception as error:  # those of several libraries, some in groups
            self.failure = f"the connection was cut ({_innermost(error)!r})"
        finally:
            self.ended.set()
            self._settled.set()

    async def _close_input(self) -> None:
        await self._input_closed.wait()
        await self._send(_CLOSE_STDIN)

    async def _receive(self, session: AsyncWebSocketSession, stdout: Sink, stderr: Sink) -> None:
        while True:
            message = await session.receive_bytes()
            if len(message) < 2:
                continue
            if message[0] == _STATUS:
                self._conclude(json.loads(message[1:]))
                return
            (stdout if message[0] == _STDOUT else stderr)(message[1:])

    def _conclude(self, status: dict[str, Any]) -> None:
        if status["status"] == "Success":
            self.exit_code = 0
        for cause in status.get("details", {}).get("causes", ()):
            if cause.get("reason") == "ExitCode":
                self.exit_code = int(cause["message"])
        self.failure = status.get("message", "it ended")


@asynccontextmanager
async def connected(
    api: Api, path: str, query: Mapping[str, Any], stdout: Sink, stderr: Sink, explain: Explain
) -> AsyncIterator[Stream]:
    stream = Stream(explain)
    async with beside(stream._converse(api, path, query, stdout, stderr)):
        await stream._settled.wait()
        if stream._refusal:
            raise stream._refusal
        yield stream


def _cut(session: AsyncWebSocketSession) -> None:
    """A polite close would wait behind whatever the other end has not read."""
    with suppress(OSError):
        session.stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
