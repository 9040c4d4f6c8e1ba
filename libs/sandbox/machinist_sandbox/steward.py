"""Our end of `inside.steward`, which runs in the trusted container beside a workspace."""

import asyncio
import io
import socket
import tarfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import resources

import msgspec

from machinist_events.faults import FaultError
from machinist_events.tasks import beside
from machinist_sandbox.backend import CHUNK_BYTES, CODE, GATEWAY_PORT, PATHS, Serve, inside
from machinist_sandbox.inside.exchange import IrregularFileError
from machinist_sandbox.inside.link import Link
from machinist_sandbox.output import Excerpt, last_words

PYTHON = "python3"
STEWARD = (*inside(PYTHON, CODE, "steward"), PATHS["exchange"], str(GATEWAY_PORT))
_REPLY_WAIT_S = 300


class Reply(msgspec.Struct):
    content: bytes | None = None
    is_irregular: bool = False
    error: str | None = None


class Steward:
    def __init__(self, explain: Callable[[str], Awaitable[FaultError]]) -> None:
        """`explain` makes the fault for a cause, with what else the backend can find out."""
        self.link = Link(self._relay, first_id=0)
        self.errors = Excerpt(4096)
        self._explain = explain
        self._serve: Serve | None = None
        self._is_gone = False

    async def attend(self, send: Callable[[bytes], Awaitable[None]], ended: asyncio.Event) -> None:
        async with beside(self.link.pump(send)):
            await ended.wait()
            self._is_gone = True

    @contextmanager
    def relaying(self, serve: Serve) -> Iterator[None]:
        """Outside this block, a connection to the gateway leads nowhere."""
        self._serve = serve
        try:
            yield
        finally:
            self._serve = None

    async def stage(self, files: Mapping[str, bytes]) -> None:
        await self.ask("stage", dict(files))

    async def read(self, name: str, size_max: int) -> bytes | None:
        reply = await self.ask("read", name, size_max)
        if reply.is_irregular:
            raise IrregularFileError(name)
        return reply.content

    async def knock(self, port: int, greeting: bytes) -> bytes | None:
        return (await self.ask("knock", port, greeting)).content

    async def ask(self, *request: object) -> Reply:
        loop = asyncio.get_running_loop()
        reply = Reply(error="it has stopped")
        if not self._is_gone:
            ours, theirs = socket.socketpair()
            self.link.carry(theirs)
            with ours, suppress(OSError, msgspec.DecodeError):
                ours.setblocking(False)
                async with asyncio.timeout(_REPLY_WAIT_S):
                    await loop.sock_sendall(ours, msgspec.json.encode(request))
                    ours.shutdown(socket.SHUT_WR)
                    received = bytearray()
                    while data := await loop.sock_recv(ours, CHUNK_BYTES):
                        received += data
                reply = msgspec.json.decode(received, type=Reply)
        if reply.error:
            raise await self._explain(
                f"The helper container failed, {reply.error}: {last_words(bytes(self.errors))}"
            )
        return reply

    async def _relay(self, sock: socket.socket) -> None:
        if self._serve:
            await self._serve(sock)


def add_code(archive: tarfile.TarFile) -> None:
    """Add the `inside` package, to be unpacked at the root."""
    for module in resources.files("machinist_sandbox.inside").iterdir():
        if module.name.endswith(".py"):
            source = module.read_bytes()
            file = tarfile.TarInfo(f"{CODE}/machinist_sandbox/inside/{module.name}".lstrip("/"))
            file.size = len(source)
            archive.addfile(file, io.BytesIO(source))
