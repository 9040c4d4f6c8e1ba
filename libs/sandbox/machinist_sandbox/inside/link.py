"""Carries many socket connections over one stream, the same at both ends.

Each direction of a connection has a window, so one that nobody reads neither stalls the others
nor fills memory.
"""

import asyncio
import itertools
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

_HEADER = struct.Struct("!BQI")  # kind, connection, length
_OPEN, _DATA, _TAKEN, _UNWANTED = range(4)  # empty data ends a direction
_CHUNK_BYTES = 256 * 1024
_WINDOW_CHUNKS = 4


class _Channel:
    def __init__(self) -> None:
        self.inbox = asyncio.Queue[bytes]()
        self.window = asyncio.Semaphore(_WINDOW_CHUNKS)
        self.is_wanted = True


class Link:
    def __init__(self, serve: Callable[[socket.socket], Awaitable[None]], first_id: int) -> None:
        """`serve` takes the other end's connections. One end's `first_id` is even, one odd."""
        self._serve = serve
        self._ids = itertools.count(first_id, 2)
        self._channels: dict[int, _Channel] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._outbox = asyncio.Queue[bytes]()
        self._unread = bytearray()

    async def pump(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        """Send until cancelled, and then cut every connection."""
        try:
            while True:
                await send(await self._outbox.get())
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def feed(self, data: bytes) -> None:
        self._unread += data
        while len(self._unread) >= _HEADER.size:
            kind, number, length = _HEADER.unpack_from(self._unread)
            if len(self._unread) < (end := _HEADER.size + length):
                return
            self._receive(kind, number, bytes(self._unread[_HEADER.size : end]))
            del self._unread[:end]

    def carry(self, sock: socket.socket) -> asyncio.Task[None]:
        """Connect a socket to the other end's `serve`, and close it afterwards."""
        number = next(self._ids)
        self._send(_OPEN, number)
        return self._attach(number, sock)

    def _receive(self, kind: int, number: int, payload: bytes) -> None:
        if kind == _OPEN:
            ours, theirs = socket.socketpair()
            theirs.setblocking(False)
            self._attach(number, ours)
            self._start(self._serve(theirs), theirs)
        elif channel := self._channels.get(number):
            if kind == _DATA:
                channel.inbox.put_nowait(payload)
            else:
                channel.is_wanted &= kind == _TAKEN
                channel.window.release()

    def _attach(self, number: int, sock: socket.socket) -> asyncio.Task[None]:
        sock.setblocking(False)
        channel = self._channels[number] = _Channel()
        both = asyncio.gather(
            self._outbound(number, channel, sock),
            self._inbound(number, channel, sock),
            return_exceptions=True,
        )
        both.add_done_callback(lambda _: self._channels.pop(number))
        return self._start(both, sock)

    def _start(self, work: Awaitable[object], sock: socket.socket) -> asyncio.Task[None]:
        async def run() -> None:
            with sock:
                await work

        task = asyncio.Task(run(), loop=asyncio.get_running_loop(), eager_start=True)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _outbound(self, number: int, channel: _Channel, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        with suppress(OSError):
            while await channel.window.acquire() and channel.is_wanted:
                if not (data := await loop.sock_recv(sock, _CHUNK_BYTES)):
                    break
                self._send(_DATA, number, data)
        self._send(_DATA, number)

    async def _inbound(self, number: int, channel: _Channel, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        while data := await channel.inbox.get():
            try:
                await loop.sock_sendall(sock, data)
            except OSError:
                self._send(_UNWANTED, number)
            else:
                self._send(_TAKEN, number)
        with suppress(OSError):
            sock.shutdown(socket.SHUT_WR)

    def _send(self, kind: int, number: int, payload: bytes = b"") -> None:
        self._outbox.put_nowait(_HEADER.pack(kind, number, len(payload)) + payload)
