"""The bubblewrap backend. Each command has its own namespaces, which end when it or we do."""

import asyncio
import json
import os
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import psutil

from machinist_config.sandbox import SandboxSettings
from machinist_events.faults import FaultError
from machinist_events.tasks import beside, finish
from machinist_sandbox.backend import (
    CHORE_MEMORY_MB,
    CHORE_PROCESSES,
    CODE,
    GATEWAY_PORT,
    NOBODY,
    PATHS,
    Chore,
    Launch,
    Mounts,
    Runtime,
    Serve,
    Sink,
    Slot,
    Volume,
    inside,
    program_path,
)
from machinist_sandbox.chores import feed
from machinist_sandbox.contract import Program
from machinist_sandbox.local import toolchains
from machinist_sandbox.local.child import END_WAIT_S, Child, accept, spawn
from machinist_sandbox.local.confinement import Bind, Cell, Confinement, start_script
from machinist_sandbox.local.folders import FolderBackend, FolderSite
from machinist_sandbox.local.lifetime import Lifetime, end_stranded
from machinist_sandbox.local.networks import Networks, reused
from machinist_sandbox.local.seeding import Seeding
from machinist_sandbox.output import Excerpt, last_words


class Bubblewrap(FolderBackend):
    kind = "bubblewrap"
    has_fixed_paths = True

    def __init__(self, settings: SandboxSettings, home: Path, folder: Path) -> None:
        super().__init__(folder, NOBODY if os.geteuid() == 0 else None)
        end_stranded(folder)
        self.settings = settings
        self._toolchains = toolchains.survey(os.environ, home)
        self._confinement = Confinement(folder, home, self._toolchains.visible)
        self.networks = Networks()

    async def probe(self) -> None:
        """Start a sandbox and enter it, because a kernel or a security policy may forbid either."""
        cell = self.cell([Bind(Path("/usr"), PATHS["files"])])
        argv, said = [str(toolchains.python()), "-I", "-S", "-c", "input()"], Excerpt(4096)
        async with self.confine(argv, cell, (said.write, said.write), _hang_up) as child:
            await feed(child)
            if await child.wait() == 0:
                return
        raise _unstartable(bytes(said))

    async def runtime(self, image: str) -> Runtime:
        return Runtime(self._toolchains.fingerprint)

    @asynccontextmanager
    async def site(self, mounts: Mounts, runtime: Runtime) -> AsyncIterator[_Site]:
        self.create(mounts)
        seeding = Seeding(self, mounts)
        async with seeding.looking_ahead():
            yield _Site(self, mounts, seeding)

    def cell(self, binds: Sequence[Bind], env: Mapping[str, str] | None = None) -> Cell:
        """For a command, or without `env` for a chore."""
        settings, standing = self.settings, {**self._toolchains.env, "USER": "nobody"}
        if env is None:
            return Cell(binds, standing, CHORE_MEMORY_MB << 20, CHORE_PROCESSES)
        return Cell(binds, {**standing, **env}, settings.memory_mb << 20, settings.processes)

    @asynccontextmanager
    async def confine(
        self, argv: Sequence[str], cell: Cell, sinks: tuple[Sink, Sink], serve: Serve | None = None
    ) -> AsyncIterator[Child]:
        """Start a program that waits for a line of input. `serve` is then its way out."""
        life = Lifetime(*sinks)
        async with AsyncExitStack() as stack:
            info, its_info, script, its_script = map(
                stack.enter_context, (*socket.socketpair(), *socket.socketpair())
            )
            prefix = self._confinement.prefix(cell, its_info.fileno(), its_script.fileno())
            with its_info, its_script, prefix as (bwrap, fds):
                streams = (life.stdout, life.stderr)
                child = await stack.enter_async_context(
                    spawn([*bwrap, *argv], streams, end=life.end, fds=fds, env={}, owner=self.owner)
                )
            try:
                async with asyncio.timeout(END_WAIT_S):
                    pid = await life.first_process(info)
                    if serve:  # before anything runs, since a service may call at once
                        listener, probe = map(stack.enter_context, await self.networks.enter(pid))
                        child.probe = partial(reused, probe)
                        await stack.enter_async_context(beside(accept(listener, serve)))
                    await life.start(child, script, start_script(cell.env))
            except (OSError, json.JSONDecodeError, psutil.NoSuchProcess) as error:
                trouble = error
            else:
                yield child
                return
        raise _unstartable(bytes(life.errors) or str(trouble).encode())


class _Site(FolderSite):
    paths = PATHS
    hides_chores = True
    gateway_url = f"http://127.0.0.1:{GATEWAY_PORT}"

    def __init__(self, backend: Bubblewrap, mounts: Mounts, seeding: Seeding) -> None:
        super().__init__(backend.path(mounts.volumes["exchange"]))
        self._backend = backend
        self._mounts = mounts
        self._seeding = seeding

    def locate(self, program: Program) -> str:
        return program_path(program)

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        return await self._seeding.shortcut(*chores)

    def chore(self, request: str, stdout: Sink, stderr: Sink) -> AbstractAsyncContextManager[Child]:
        argv = [*inside(str(toolchains.python()), CODE, "chores"), request]
        cell = self._backend.cell(self._binds(self._mounts.for_chores()))
        return self._backend.confine(argv, cell, (stdout, stderr))

    @asynccontextmanager
    async def start(self, launch: Launch) -> AsyncIterator[Child]:
        binds = self._binds(self._mounts.for_commands())
        for program in launch.programs:
            path = await finish(asyncio.to_thread(self._backend.lend, program, self._mounts.lot))
            binds.append(Bind(path, program_path(program)))
        cell, sinks = self._backend.cell(binds, launch.env), (launch.stdout, launch.stderr)
        async with self._backend.confine(launch.argv, cell, sinks, launch.serve) as child:
            yield child

    def _binds(self, mounts: Sequence[tuple[Slot, Volume, bool]]) -> list[Bind]:
        return [Bind(self._backend.path(volume), PATHS[slot], rw) for slot, volume, rw in mounts]


async def _hang_up(connection: socket.socket) -> None: ...


def _unstartable(said: bytes) -> FaultError:
    return FaultError(
        f"bubblewrap could not start a sandbox: {last_words(said)}",
        "Install bubblewrap 0.8 or later and allow it to make user namespaces, or use Docker.",
    )
