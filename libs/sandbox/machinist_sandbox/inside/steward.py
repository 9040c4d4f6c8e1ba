"""Attends a workspace from its helper container, whose network the commands share.

It relays the gateway over its standard streams and looks after the exchange folder. It exits when
its input closes, as it does when its owner dies. In Docker it is the first process, so the kernel
then ends every command with it.
"""

import asyncio
import base64
import ctypes
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from machinist_sandbox.inside import exchange
from machinist_sandbox.inside.link import Link
from machinist_sandbox.inside.ports import knock

_PR_SET_DUMPABLE = 4
_CONNECTIONS_MAX = 256
_CHUNK_BYTES = 1024 * 1024


def main() -> None:
    # In Docker, commands share our user and process namespace. They cannot signal a first process
    # without handlers, nor trace an undumpable one or reach its mounts through /proc.
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        sys.exit("the helper could not protect itself")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the orphans that we inherit
    asyncio.run(_attend(Path(sys.argv[1]), int(sys.argv[2])))


async def _attend(folder: Path, port: int) -> None:
    loop = asyncio.get_running_loop()

    async def answer(sock: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=sock)
        writer.write(json.dumps(_obey(folder, json.loads(await reader.read()))).encode())
        writer.close()
        await writer.wait_closed()

    async def send(data: bytes) -> None:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def on_input() -> None:
        if not (data := os.read(0, _CHUNK_BYTES)):
            os._exit(0)
        link.feed(data)

    link = Link(answer, first_id=1)
    listener = socket.create_server(("127.0.0.1", port), backlog=_CONNECTIONS_MAX)
    listener.setblocking(False)
    loop.add_reader(0, on_input)
    await asyncio.gather(link.pump(send), _relay(listener, link))


async def _relay(listener: socket.socket, link: Link) -> None:
    room = asyncio.Semaphore(_CONNECTIONS_MAX)
    while await room.acquire():
        connection, _ = await asyncio.get_running_loop().sock_accept(listener)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.carry(connection).add_done_callback(lambda _: room.release())


def _obey(folder: Path, request: list[Any]) -> dict[str, Any]:
    content = None
    try:
        match request:
            case ["stage", files]:
                exchange.stage(folder, {name: base64.b64decode(files[name]) for name in files})
            case ["empty", path, mode]:
                Path(path).mkdir(exist_ok=True)
                exchange.stage(Path(path), {})
                Path(path).chmod(mode)
            case ["erase_within", path]:
                exchange.erase(*Path(path).iterdir())
            case ["read", name, size_max]:
                content = exchange.read(folder, name, size_max)
            case ["knock", port, greeting]:
                with socket.socket() as probe:
                    content = knock(probe, port, base64.b64decode(greeting))
    except exchange.IrregularFileError:
        return {"is_irregular": True}
    except (OSError, ValueError) as error:
        return {"error": str(error)}
    return {} if content is None else {"content": base64.b64encode(content).decode()}
