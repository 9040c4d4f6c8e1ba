"""Our end of `porter`: a way into the network of a sandbox, which has none out."""

import asyncio
import ctypes
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from machinist_sandbox.backend import GATEWAY_PORT
from machinist_sandbox.local.child import ready

_PORTER = Path(__file__).with_name("porter.py")
_REPLY_BYTES_MAX = 1024
_AF_UNSPEC_ADDRESS = bytes(16)


class Networks:
    def __init__(self) -> None:
        self._hire()

    async def enter(self, pid: int) -> tuple[socket.socket, socket.socket]:
        """The gateway's listener in that process's network, and a socket to knock with."""
        if self._porter.poll() is not None:
            self.close()
            self._hire()
        loop = asyncio.get_running_loop()
        reply, its_reply = socket.socketpair()
        with reply:
            with its_reply, FileIO(f"/proc/{pid}/ns/net") as network:
                socket.send_fds(self._requests, [b"\n"], [network.fileno(), its_reply.fileno()])
            await ready(reply.fileno(), loop.add_reader, loop.remove_reader)
            said, fds, _, _ = socket.recv_fds(reply, _REPLY_BYTES_MAX, 2)
        if not fds:
            raise OSError(f"its network cannot be entered: {said.decode() or 'no answer'}")
        return socket.socket(fileno=fds[0]), socket.socket(fileno=fds[1])

    def close(self) -> None:
        self._requests.close()
        self._porter.kill()
        self._porter.wait()

    def _hire(self) -> None:
        self._requests, its_requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with its_requests:
            self._porter = subprocess.Popen(
                [sys.executable, "-I", "-S", str(_PORTER), str(GATEWAY_PORT)],
                stdin=its_requests.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={},
                start_new_session=True,  # Ctrl-C is for us to handle
            )


@contextmanager
def reused(probe: socket.socket) -> Iterator[socket.socket]:
    """connect(2) can reset a socket, so one does for every knock."""
    yield probe
    ctypes.CDLL(None).connect(probe.fileno(), _AF_UNSPEC_ADDRESS, len(_AF_UNSPEC_ADDRESS))
