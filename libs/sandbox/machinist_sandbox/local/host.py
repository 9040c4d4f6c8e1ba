"""The host backend, which isolates nothing: it only keeps commands tidy and our variables out."""

import asyncio
import json
import os
import socket
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import machinist_sandbox
from machinist_config.locks import locked
from machinist_events.tasks import beside
from machinist_sandbox.backend import Chore, Launch, Mounts, Runtime, Sink, inside
from machinist_sandbox.contract import Program
from machinist_sandbox.local import toolchains
from machinist_sandbox.local.child import END_WAIT_S, Child, accept, spawn
from machinist_sandbox.local.folders import FolderBackend, FolderSite

_PORT_WAIT_S = 4 * 3600


class Host(FolderBackend):
    kind = "host"
    has_fixed_paths = False

    def __init__(self, home: Path, folder: Path) -> None:
        super().__init__(folder, None)
        self.services_lock = folder / "services.lock"
        self.toolchains = toolchains.survey(os.environ, home)

    async def runtime(self, image: str) -> Runtime:
        return Runtime(self.toolchains.fingerprint)

    @asynccontextmanager
    async def site(self, mounts: Mounts, runtime: Runtime) -> AsyncIterator[_Site]:
        self.create(mounts)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            yield _Site(self, mounts, listener)


class _Site(FolderSite):
    hides_chores = False

    def __init__(self, backend: Host, mounts: Mounts, listener: socket.socket) -> None:
        super().__init__(backend.path(mounts.volumes["exchange"]))
        self.paths = {slot: str(backend.path(volume)) for slot, volume in mounts.volumes.items()}
        self.gateway_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._backend = backend
        self._listener = listener

    def locate(self, program: Program) -> str:
        return str(program.path)

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        return [*chores]

    def chore(self, request: str, stdout: Sink, stderr: Sink) -> AbstractAsyncContextManager[Child]:
        code = str(Path(machinist_sandbox.__file__).parent.parent)
        return self._guard([*inside(sys.executable, code, "chores"), request], {}, (stdout, stderr))

    @asynccontextmanager
    async def start(self, launch: Launch) -> AsyncIterator[Child]:
        async with AsyncExitStack() as stack:
            hold = stack.enter_async_context
            if launch.services:
                # There is one loopback here, so steps take turns with the services' ports.
                await hold(locked(self._backend.services_lock, shared=False, wait_s=_PORT_WAIT_S))
            await hold(beside(accept(self._listener, launch.serve)))
            yield await hold(self._guard(launch.argv, launch.env, (launch.stdout, launch.stderr)))

    @asynccontextmanager
    async def _guard(
        self, argv: Sequence[str], env: Mapping[str, str], sinks: tuple[Sink, Sink]
    ) -> AsyncIterator[Child]:
        env = {**self._backend.toolchains.env, **env}
        order = json.dumps({"argv": list(argv), "env": env, "cwd": self.paths["files"]})
        control, its_control = socket.socketpair()
        fd = its_control.fileno()
        warden = [sys.executable, "-I", "-m", "machinist_sandbox.local.warden", str(fd)]
        with control, its_control:
            async with spawn(warden, sinks, end=partial(_end, control), fds=[fd], env={}) as child:
                its_control.close()
                control.setblocking(False)
                await asyncio.get_running_loop().sock_sendall(control, f"{order}\n".encode())
                yield child


async def _end(control: socket.socket, child: Child) -> None:
    control.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(child.process.wait(), END_WAIT_S)
