"""Containers that are removed when their block ends, and the streams of their processes."""

import asyncio
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from docker.types import LogConfig, Mount

from machinist_events.tasks import beside
from machinist_sandbox.backend import CHUNK_BYTES, NOBODY, Sink
from machinist_sandbox.docker.engine import Engine

_FRAME = struct.Struct("!BxxxI")  # stream, length
_DRAIN_S = 5


@dataclass(frozen=True, kw_only=True)
class Spec:
    image: str
    labels: Mapping[str, str]
    memory_mb: int
    processes: int
    argv: Sequence[str] | None = None
    env: Mapping[str, str] = frozendict()
    mounts: Sequence[Mount] = ()
    helper: str | None = None  # the container whose network and process namespace it joins
    options: Mapping[str, Any] = field(default_factory=dict)
    host_options: Mapping[str, Any] = field(default_factory=dict)


@asynccontextmanager
async def created(engine: Engine, spec: Spec) -> AsyncIterator[str]:
    """A container that has not started: unprivileged unless the options say otherwise."""
    joined = spec.helper and f"container:{spec.helper}"
    host_options = {
        "network_mode": joined or "none",
        "pid_mode": joined,
        "init": False,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "mem_limit": spec.memory_mb << 20,
        "memswap_limit": spec.memory_mb << 20,
        "pids_limit": spec.processes,
        "mounts": list(spec.mounts),
        "log_config": LogConfig(type="none"),
        **spec.host_options,
    }
    options = {
        "entrypoint": spec.argv and list(spec.argv),
        "user": f"{NOBODY}:{NOBODY}",
        "environment": dict(spec.env),
        "labels": dict(spec.labels),
        "stdin_open": True,
        "healthcheck": {"test": ["NONE"]},
        "use_config_proxy": False,  # the client's proxy settings may hold a password
        "host_config": engine.api.create_host_config(**host_options),
        **spec.options,
    }
    made: list[str] = []
    try:
        await engine.call(
            lambda: made.append(engine.api.create_container(spec.image, **options)["Id"])
        )
        yield made[0]
    finally:
        for container in made:
            await remove(engine, container)


async def remove(engine: Engine, container: str) -> None:
    await engine.attempt(partial(engine.api.remove_container, container, force=True, v=True))


class Attached:
    """A process's standard streams. Reading and writing never wait for each other."""

    def __init__(self, sock: socket.socket, status: Callable[[], Awaitable[int | None]]) -> None:
        self.ended = asyncio.Event()
        self._sock = sock
        self._status = status

    async def send(self, data: bytes) -> None:
        with suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(self._sock, data)

    def close_input(self) -> None:
        with suppress(OSError):
            self._sock.shutdown(socket.SHUT_WR)

    async def wait(self) -> int | None:
        await self.ended.wait()
        return await self._status()

    async def drain(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.ended.wait(), _DRAIN_S)

    async def pump(self, stdout: Sink, stderr: Sink) -> None:
        loop = asyncio.get_running_loop()
        unread = bytearray()
        try:
            with suppress(ConnectionError):
                while data := await loop.sock_recv(self._sock, CHUNK_BYTES):
                    unread += data
                    while len(unread) >= _FRAME.size:
                        stream, length = _FRAME.unpack_from(unread)
                        if len(unread) < (end := _FRAME.size + length):
                            break
                        (stdout if stream == 1 else stderr)(bytes(unread[_FRAME.size : end]))
                        del unread[:end]
                    await asyncio.sleep(0)  # a flood never makes `sock_recv` wait
        finally:
            self.ended.set()


@asynccontextmanager
async def started(
    engine: Engine, container: str, stdout: Sink, stderr: Sink
) -> AsyncIterator[Attached]:
    async def status() -> int | None:
        await engine.await_call(partial(engine.api.wait, container))
        state = (await engine.call(engine.api.inspect_container, container))["State"]
        return None if state["OOMKilled"] and state["ExitCode"] else int(state["ExitCode"])

    streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
    hijack = partial(engine.api.attach_socket, container, streams)
    async with _attached(engine, hijack, status, stdout, stderr) as process:
        await engine.call(engine.api.start, container)
        try:
            yield process
        finally:
            if not process.ended.is_set():
                await engine.attempt(partial(engine.api.kill, container))
        await process.drain()


@asynccontextmanager
async def executed(
    engine: Engine, container: str, argv: Sequence[str], stdout: Sink, stderr: Sink
) -> AsyncIterator[Attached]:
    """Another process in a running container. Docker can end it only by ending the container."""
    handle = await engine.call(engine.api.exec_create, container, list(argv), stdin=True)

    async def status() -> int | None:
        for _ in range(_DRAIN_S * 100):
            state = await engine.call(engine.api.exec_inspect, handle["Id"])
            if not state["Running"]:
                break
            await asyncio.sleep(0.01)
        exit_code: int | None = state["ExitCode"]
        return exit_code

    hijack = partial(engine.api.exec_start, handle["Id"], socket=True)
    async with _attached(engine, hijack, status, stdout, stderr) as process:
        try:
            yield process
        finally:
            if not process.ended.is_set():
                await engine.attempt(partial(engine.api.kill, container))


@asynccontextmanager
async def _attached(
    engine: Engine,
    hijack: Callable[[], Any],
    status: Callable[[], Awaitable[int | None]],
    stdout: Sink,
    stderr: Sink,
) -> AsyncIterator[Attached]:
    def take_over() -> socket.socket:
        raw = hijack()
        try:
            return socket.socket(fileno=socket.dup(raw.fileno()))
        finally:
            raw._response.close()

    with await engine.call(take_over) as sock:
        sock.setblocking(False)
        process = Attached(sock, status)
        async with beside(process.pump(stdout, stderr)):
            yield process
