"""When a bubblewrap sandbox has started, and how all of it is made to end."""

import asyncio
import json
import os
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from machinist_events.tasks import beside
from machinist_sandbox.backend import Sink
from machinist_sandbox.local.child import END_WAIT_S, Child
from machinist_sandbox.local.confinement import STARTED
from machinist_sandbox.output import Excerpt

_POLL_S = 0.001


class Lifetime:
    def __init__(self, stdout: Sink, stderr: Sink) -> None:
        self.errors = Excerpt(4096)
        self._sinks = stdout, stderr
        self._started = asyncio.Future[None]()
        self._first: psutil.Process | None = None

    def stdout(self, data: bytes) -> None:
        if not self._started.done():
            self._started.set_result(None)
            data = data.removeprefix(STARTED)
        self._sinks[0](data)

    def stderr(self, data: bytes) -> None:
        self.errors.write(data)
        self._sinks[1](data)

    async def first_process(self, info: socket.socket) -> int:
        """Its id. It has its namespaces by then, and runs nothing until it has its script."""
        info.setblocking(False)
        report = b""
        while more := await asyncio.get_running_loop().sock_recv(info, 4096):
            if (report := report + more).endswith(b"}\n"):
                break
        self._first = psutil.Process(json.loads(report)["child-pid"])
        return self._first.pid

    async def start(self, child: Child, script: socket.socket, text: bytes) -> None:
        """bubblewrap's own failure must not pass for a command's."""
        script.setblocking(False)
        await asyncio.get_running_loop().sock_sendall(script, text)
        script.shutdown(socket.SHUT_WR)
        async with beside(child.wait()) as exited:
            either: list[asyncio.Future[Any]] = [exited, self._started]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self._started.done():
            raise ChildProcessError("it ended at once")

    async def end(self, child: Child) -> None:
        """The kernel lets a namespace's first process go only after all the others."""
        with suppress(ProcessLookupError, psutil.NoSuchProcess, TimeoutError):
            if self._first is None:
                os.killpg(child.process.pid, signal.SIGKILL)  # and a child that it has yet to free
            else:
                self._first.kill()
                async with asyncio.timeout(END_WAIT_S):
                    while self._first.status() != psutil.STATUS_ZOMBIE:
                        await asyncio.sleep(_POLL_S)
        await child.wait()


def end_stranded(folder: Path) -> None:
    """If bubblewrap dies just after it forks, its child waits for ever to be told to go on."""
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            is_ours = process.info["name"] == "bwrap" and any(
                word.startswith(f"{folder}/") for word in process.cmdline()
            )
            if is_ours and not psutil.pid_exists(os.getsid(process.pid)):
                process.kill()
