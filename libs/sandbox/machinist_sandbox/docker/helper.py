"""The trusted container beside a workspace. It holds no capability and is not root."""

import asyncio
import functools
import io
import socket
import tarfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from importlib import resources

import msgspec
from docker.types import Mount

from machinist_events.faults import FaultError
from machinist_sandbox.backend import (
    CHORE_MEMORY_MB,
    CHORE_PROCESSES,
    CHUNK_BYTES,
    CODE,
    GATEWAY_PORT,
    NOBODY,
    PATHS,
    Sink,
    inside,
)
from machinist_sandbox.docker.containers import Attached, Spec, created, executed, started
from machinist_sandbox.docker.engine import Engine
from machinist_sandbox.inside.link import Link
from machinist_sandbox.output import Excerpt, last_words
from machinist_sandbox.tasks import beside

_PYTHON = "python3"
_REPLY_WAIT_S = 300


class Reply(msgspec.Struct):
    content: bytes | None = None
    is_irregular: bool = False
    error: str | None = None


class Helper:
    def __init__(self, engine: Engine, container: str) -> None:
        self.container = container
        self.link = Link(self._serve, first_id=0)
        self.errors = Excerpt(4096)
        self.serve: Callable[[socket.socket], Awaitable[None]] | None = None
        self.is_gone = False
        self._engine = engine

    async def ask(self, *request: object) -> Reply:
        """Put a request to `inside.steward`."""
        loop = asyncio.get_running_loop()
        reply = Reply(error="it has stopped")
        if not self.is_gone:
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
            raise FaultError(
                f"The helper container failed, {reply.error}: {last_words(bytes(self.errors))}",
                "Check that the engine runs, and that sandbox.helper_image has Python 3.15.",
                kind="transient",
            )
        return reply

    def execute(
        self, module: str, argument: str, stdout: Sink, stderr: Sink
    ) -> AbstractAsyncContextManager[Attached]:
        argv = [*inside(_PYTHON, CODE, module), argument]
        return executed(self._engine, self.container, argv, stdout, stderr)

    async def attend(self, steward: Attached) -> None:
        async with beside(self.link.pump(steward.send)):
            await steward.ended.wait()
            self.is_gone = True

    async def _serve(self, sock: socket.socket) -> None:
        if self.serve:
            await self.serve(sock)


@asynccontextmanager
async def open_helper(
    engine: Engine, image: str, labels: Mapping[str, str], mounts: Sequence[Mount]
) -> AsyncIterator[Helper]:
    spec = Spec(
        image=image,
        labels=labels,
        memory_mb=CHORE_MEMORY_MB,
        processes=CHORE_PROCESSES,
        argv=[*inside(_PYTHON, CODE, "steward"), PATHS["exchange"], str(GATEWAY_PORT)],
        mounts=mounts,
        options={"hostname": "sandbox", "working_dir": "/"},
        host_options={"extra_hosts": {"sandbox": "127.0.0.1"}},
    )
    writable = tuple(mount["Target"] for mount in mounts if not mount["ReadOnly"])
    async with created(engine, spec) as container:
        await engine.call(engine.api.put_archive, container, "/", _furnishings(writable))
        helper = Helper(engine, container)
        async with (
            started(engine, container, helper.link.feed, helper.errors.write) as steward,
            beside(helper.attend(steward)),
        ):
            yield helper


@functools.cache
def _furnishings(writable: tuple[str, ...]) -> bytes:
    """Our code, and entries that hand the new volumes, which are root's, to our user."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for target in writable:
            folder = tarfile.TarInfo(target.lstrip("/"))
            folder.type, folder.mode, folder.uid, folder.gid = (
                tarfile.DIRTYPE,
                0o755,
                NOBODY,
                NOBODY,
            )
            archive.addfile(folder)
        for module in resources.files("machinist_sandbox.inside").iterdir():
            if module.name.endswith(".py"):
                source = module.read_bytes()
                file = tarfile.TarInfo(f"{CODE}/machinist_sandbox/inside/{module.name}".lstrip("/"))
                file.size = len(source)
                archive.addfile(file, io.BytesIO(source))
    return buffer.getvalue()
