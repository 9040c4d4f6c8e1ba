"""A child process whose streams never block one another, and the sockets that serve it."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from io import FileIO

from machinist_events.tasks import beside, finish
from machinist_sandbox.backend import CHUNK_BYTES, Serve, ServiceState, Sink
from machinist_sandbox.inside.ports import knock

END_WAIT_S = 30
_DRAIN_S = 5


class Child:
    def __init__(self, process: asyncio.subprocess.Process, stdin: FileIO) -> None:
        self.process = process
        self.probe: Callable[[], AbstractContextManager[socket.socket]] = socket.socket
        self._stdin = stdin

    async def send(self, data: bytes) -> None:
        loop = asyncio.get_running_loop()
        rest = memoryview(data)
        with suppress(BrokenPipeError):
            while rest:
                await ready(self._stdin.fileno(), loop.add_writer, loop.remove_writer)
                rest = rest[self._stdin.write(rest) or 0 :]

    def close_input(self) -> None:
        self._stdin.close()

    async def wait(self) -> int | None:
        return await self.process.wait()

    async def knock(self, port: int, greeting: bytes) -> bytes | None:
        with self.probe() as probe:
            return await finish(asyncio.to_thread(knock, probe, port, greeting))

    async def service(self, name: str, size_max: int) -> ServiceState:
        raise ValueError(f"the service {name!r} has an image, which this backend cannot start")


@asynccontextmanager
async def spawn(
    argv: Sequence[str],
    sinks: tuple[Sink, Sink],
    *,
    end: Callable[[Child], Awaitable[None]],
    fds: Sequence[int],
    env: Mapping[str, str],
    owner: int | None = None,
) -> AsyncIterator[Child]:
    """Start a process. `end` must end it and all that it started."""
    async with AsyncExitStack() as stack:
        (its_in, stdin), (stdout, its_out), (stderr, its_err) = (_pipe(owner) for _ in range(3))
        for ours in (stdin, stdout, stderr):
            os.set_blocking(stack.enter_context(ours).fileno(), False)
        with its_in, its_out, its_err:
            process = await asyncio.create_subprocess_exec(
                *argv,
                stdin=its_in,
                stdout=its_out,
                stderr=its_err,
                pass_fds=fds,
                env=env,
                start_new_session=True,  # Ctrl-C is for us to handle
            )
        child = Child(process, stdin)
        pumps = [
            await stack.enter_async_context(beside(_pump(pipe, sink)))
            for pipe, sink in zip((stdout, stderr), sinks, strict=True)
        ]
        try:
            yield child
        finally:
            await finish(end(child))
        await asyncio.wait(pumps, timeout=_DRAIN_S)


async def accept(listener: socket.socket, serve: Serve) -> None:
    """Serve connections until cancelled."""
    loop = asyncio.get_running_loop()
    listener.setblocking(False)

    async def serve_one(connection: socket.socket) -> None:
        with connection:
            await serve(connection)

    async with asyncio.TaskGroup() as connections:
        while True:
            await ready(listener.fileno(), loop.add_reader, loop.remove_reader)
            with suppress(BlockingIOError, ConnectionError):
                connection, _ = listener.accept()
                connection.setblocking(False)
                connections.create_task(serve_one(connection))


async def ready(fd: int, add: Callable[..., None], remove: Callable[[int], bool]) -> None:
    event = asyncio.Event()
    add(fd, event.set)
    try:
        await event.wait()
    finally:
        remove(fd)


async def _pump(pipe: FileIO, sink: Sink) -> None:
    loop = asyncio.get_running_loop()
    while True:
        await ready(pipe.fileno(), loop.add_reader, loop.remove_reader)
        if not (data := pipe.read(CHUNK_BYTES)):
            return
        sink(data)


def _pipe(owner: int | None) -> tuple[FileIO, FileIO]:
    reader, writer = os.pipe()
    if owner is not None:
        os.fchown(reader, owner, owner)  # or the command could not open /dev/stderr
    return FileIO(reader, "r"), FileIO(writer, "w")
