"""The bubblewrap backend. Each command has its own namespaces, which end when it or we do."""

import asyncio
import ctypes
import json
import marshal
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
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
    Launch,
    Mounts,
    Runtime,
    Sink,
    Slot,
    Volume,
    inside,
    program_path,
)
from machinist_sandbox.contract import Program
from machinist_sandbox.local import toolchains
from machinist_sandbox.local.child import END_WAIT_S, Child, accept, ready, spawn
from machinist_sandbox.local.confinement import Bind, Confinement
from machinist_sandbox.local.folders import FolderBackend, FolderSite
from machinist_sandbox.output import Excerpt, last_words

_POLL_S = 0.002
_AF_UNSPEC_ADDRESS = bytes(16)


class Bubblewrap(FolderBackend):
    kind = "bubblewrap"
    has_fixed_paths = True

    def __init__(self, settings: SandboxSettings, home: Path, folder: Path) -> None:
        super().__init__(folder, NOBODY if os.geteuid() == 0 else None)
        _end_stranded(folder)
        self.settings = settings
        self._toolchains = toolchains.survey(os.environ, home)
        self._confinement = Confinement(folder, home, self._toolchains.visible)
        self._starter = inside(str(toolchains.python()), CODE, "starter")

    async def probe(self) -> None:
        """Start a sandbox, because a kernel or a security policy may forbid it."""
        nothing = Bind(Path("/usr"), PATHS["files"])
        sink = Excerpt(2).write
        async with self.confine([], [nothing], (sink, sink)):
            pass  # its first program has answered

    async def runtime(self, image: str) -> Runtime:
        return Runtime(self._toolchains.fingerprint)

    @asynccontextmanager
    async def site(self, mounts: Mounts, runtime: Runtime) -> AsyncIterator[_Site]:
        self.create(mounts)
        if mounts.may_link:
            volumes = mounts.volumes["seed-files"], mounts.volumes["files"]
            await finish(asyncio.to_thread(self.link, *volumes))
        yield _Site(self, mounts)

    @asynccontextmanager
    async def confine(
        self,
        argv: Sequence[str],
        binds: Sequence[Bind],
        sinks: tuple[Sink, Sink],
        launch: Launch | None = None,
    ) -> AsyncIterator[tuple[Child, socket.socket]]:
        """Start a command, or `inside.chores` with no `launch`. Give the gateway's listener too."""
        memory_bytes = (self.settings.memory_mb if launch else CHORE_MEMORY_MB) << 20
        order = {
            "argv": list(argv),
            "is_chore": launch is None,
            "env": {**self._toolchains.env, "USER": "nobody", **(launch.env if launch else {})},
            "memory_bytes": memory_bytes,
            "processes": self.settings.processes if launch else CHORE_PROCESSES,
            "gateway_port": GATEWAY_PORT,
        }
        errors = Excerpt(4096)

        def stderr(data: bytes) -> None:
            errors.write(data)
            sinks[1](data)

        async with AsyncExitStack() as stack:
            control, its_control, info, its_info = map(
                stack.enter_context, (*socket.socketpair(), *socket.socketpair())
            )
            bwrap = self._confinement.argv(binds, info_fd=its_info.fileno(), tmp_bytes=memory_bytes)
            first: list[psutil.Process] = []
            with its_control, its_info:
                child = await stack.enter_async_context(
                    spawn(
                        [*bwrap, *self._starter, str(its_control.fileno())],
                        (sinks[0], stderr),
                        end=partial(_end, first),
                        fds=[its_control.fileno(), its_info.fileno()],
                        env={},
                        owner=self.owner,
                    )
                )
            if sockets := await _greet(control, info, marshal.dumps(order), first):
                listener, probe = map(stack.enter_context, sockets)
                child.probe = partial(_reused, probe)
                yield child, listener
                return
        raise FaultError(
            f"bubblewrap could not start a sandbox: {last_words(bytes(errors))}",
            "Install bubblewrap 0.8 or later and allow it to make user namespaces, or use Docker.",
        )


class _Site(FolderSite):
    paths = PATHS
    gateway_url = f"http://127.0.0.1:{GATEWAY_PORT}"

    def __init__(self, backend: Bubblewrap, mounts: Mounts) -> None:
        super().__init__(backend.path(mounts.volumes["exchange"]))
        self._backend = backend
        self._mounts = mounts

    def locate(self, program: Program) -> str:
        return program_path(program)

    @asynccontextmanager
    async def chore(self, request: str, stdout: Sink, stderr: Sink) -> AsyncIterator[Child]:
        binds = self._binds(self._mounts.for_chores())
        async with self._backend.confine([request], binds, (stdout, stderr)) as (child, _):
            yield child

    @asynccontextmanager
    async def start(self, launch: Launch) -> AsyncIterator[Child]:
        binds = self._binds(self._mounts.for_commands())
        for program in launch.programs:
            path = await finish(asyncio.to_thread(self._backend.lend, program, self._mounts.lot))
            binds.append(Bind(path, program_path(program)))
        sinks = (launch.stdout, launch.stderr)
        async with (
            self._backend.confine(launch.argv, binds, sinks, launch) as (child, listener),
            beside(accept(listener, launch.serve)),
        ):
            yield child

    def _binds(self, mounts: Sequence[tuple[Slot, Volume, bool]]) -> list[Bind]:
        return [Bind(self._backend.path(volume), PATHS[slot], rw) for slot, volume, rw in mounts]


async def _greet(
    control: socket.socket, info: socket.socket, order: bytes, first: list[psutil.Process]
) -> list[socket.socket]:
    """Learn the sandbox's first process and get the starter's sockets; none if it did not start."""
    loop = asyncio.get_running_loop()
    control.setblocking(False)
    info.setblocking(False)
    with suppress(ConnectionError, TimeoutError, json.JSONDecodeError, psutil.NoSuchProcess):
        async with asyncio.timeout(END_WAIT_S):
            report = b""
            while not report.endswith(b"}\n") and (more := await loop.sock_recv(info, 4096)):
                report += more
            first.append(psutil.Process(json.loads(report)["child-pid"]))
            await loop.sock_sendall(control, order)
            await ready(control.fileno(), loop.add_reader, loop.remove_reader)
            _, fds, _, _ = socket.recv_fds(control, 1, 2)
            return [socket.socket(fileno=fd) for fd in fds]
    return []


async def _end(first: list[psutil.Process], child: Child) -> None:
    """The kernel lets a namespace's first process go only after all the others."""
    for process in first:
        with suppress(psutil.NoSuchProcess):
            process.kill()
            for _ in range(int(END_WAIT_S / _POLL_S)):
                if process.status() == psutil.STATUS_ZOMBIE:
                    break
                await asyncio.sleep(_POLL_S)
    if not first:
        with suppress(ProcessLookupError):
            os.killpg(child.process.pid, signal.SIGKILL)  # with a child that it has yet to release
    await child.process.wait()


def _end_stranded(folder: Path) -> None:
    """If bubblewrap dies just after it forks, its child waits for ever to be told to go on."""
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            is_ours = process.info["name"] == "bwrap" and any(
                word.startswith(f"{folder}/") for word in process.cmdline()
            )
            if is_ours and not psutil.pid_exists(os.getsid(process.pid)):
                process.kill()


@contextmanager
def _reused(probe: socket.socket) -> Iterator[socket.socket]:
    """We cannot make another socket in the sandbox's network, but connect(2) can reset this one."""
    yield probe
    ctypes.CDLL(None).connect(probe.fileno(), _AF_UNSPEC_ADDRESS, len(_AF_UNSPEC_ADDRESS))
