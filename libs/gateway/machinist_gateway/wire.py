"""HTTP/1.1 on a stream, framed by h11. A peer that stays silent is given up on."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

import h11

_HEAD_MAX_BYTES = 64 * 1024
CHUNK_BYTES = 256 * 1024
IDLE_S = 600

type Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = frozenset(
    {b"connection", b"expect", b"host", b"keep-alive", b"te", b"trailer", b"transfer-encoding"}
    | {b"proxy-authenticate", b"proxy-authorization", b"proxy-connection", b"upgrade"}
)
_REASONS = {status.value: status.phrase for status in HTTPStatus}


class RefusedError(Exception):
    """Answered to the sandbox in place of what it asked for."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Machinist's gateway: {message}")
        self.status = status


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *dropped: bytes) -> Headers:
    """The headers that a proxy passes on, in lower case."""
    unwanted = _HOP_BY_HOP.union(dropped)
    return [(name.lower(), value) for name, value in headers if name.lower() not in unwanted]


def header(request: h11.Request, name: bytes) -> str:
    return dict(request.headers).get(name, b"").decode("latin-1")


class Wire:
    """One end of a connection."""

    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.http = h11.Connection(role, _HEAD_MAX_BYTES)
        self.reader = reader
        self.writer = writer

    @asynccontextmanager
    async def closing(self) -> AsyncIterator[Wire]:
        """Deliver what is left at a normal end, and cut the connection at any other."""
        try:
            yield self
            self.writer.close()
            with suppress(OSError):
                await asyncio.wait_for(self.writer.wait_closed(), IDLE_S)
        finally:
            self.writer.transport.abort()

    def start_over(self) -> None:
        """Expect another request, after the last one or inside its tunnel."""
        early, _ = self.http.trailing_data
        self.http = h11.Connection(self.http.our_role, _HEAD_MAX_BYTES)
        if early:
            self.http.receive_data(early)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            async with asyncio.timeout(IDLE_S):
                self.http.receive_data(await self.reader.read(CHUNK_BYTES))
        return event

    async def response(self) -> h11.Response:
        async with asyncio.timeout(IDLE_S):
            while isinstance(event := await self.receive(), h11.InformationalResponse):
                pass
        if not isinstance(event, h11.Response):
            raise ConnectionResetError("the server gave no response")
        return event

    async def chunks(self) -> AsyncIterator[bytes]:
        """The body of the message that is being received."""
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        while isinstance(event := await self.receive(), h11.Data):
            yield event.data

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()

    async def start(self, status: int, headers: Headers) -> None:
        reason = _REASONS.get(status, "")
        await self.send(h11.Response(status_code=status, headers=headers, reason=reason))

    async def accept_tunnel(self) -> None:
        async for _ in self.chunks():
            pass
        await self.start(200, [])

    async def finish(self, chunks: AsyncIterator[bytes]) -> None:
        async for chunk in chunks:
            await self.send(h11.Data(chunk))
        await self.send(h11.EndOfMessage())

    async def reply(self, method: bytes, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        if body and method != b"HEAD":
            await self.send(h11.Data(body))
        await self.send(h11.EndOfMessage())


async def gather(chunks: AsyncIterator[bytes], size_max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > size_max_bytes:
            raise RefusedError(413, f"the body is larger than {size_max_bytes:,} bytes.")
    return bytes(body)
