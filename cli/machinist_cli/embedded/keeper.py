"""Runs one home's server for as long as some client holds `clients.lock`, and no longer.

This is a script: `python -I -S keeper.py PROGRAM PORT SERVER_LOCK_FD`, started in the server's
folder with its output in `server.log`. It imports only the standard library, and little of that,
because every command that finds no server waits for it.
"""

import ctypes
import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Literal

CLIENTS_LOCK = "clients.lock"
CONFIGURATION = "server.conf"
LOG = "server.log"

ANY_PORT = -1
STOP_TIMEOUT_S = 10
PR_SET_PDEATHSIG = 1
ROOM_BYTES_MIN = 4 * 1024 * 1024
LOOK_EVERY_S = 0.5
# After one failed write, newer servers refuse all others until they are started again.
CRIPPLED = re.compile(rb"\[ERR\].*(?:[Cc]ritical write error|will be DISABLED)")

type News = SimpleQueue[Literal["died", "dismissed"]]


def listening_port(log: Path) -> int | None:
    # The server's ports file says the same, 25 ms later.
    match = re.search(
        rb"Listening for client connections on 127\.0\.0\.1:(\d+)\n", log.read_bytes()
    )
    return int(match[1]) if match else None


def has_room(folder: Path) -> bool:
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize >= ROOM_BYTES_MIN or not disk.f_blocks  # some do not count


def keep(program: str, port: int, server_lock: int) -> None:
    news: News = SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: news.put("dismissed"))
    clients_lock = os.open(CLIENTS_LOCK, os.O_RDWR)
    Thread(target=_outwait_clients, args=(clients_lock, news), daemon=True).start()
    server = _launch(program, port, server_lock)
    Thread(target=_outwait_server, args=(server, news), daemon=True).start()
    if news.get() == "dismissed":
        _stop(server, news)
    else:
        _note(b"nats-server ended with status %d\n" % server.returncode)


def _outwait_clients(clients_lock: int, news: News) -> None:
    # Never released: a client that arrives from now on waits until this process has ended.
    fcntl.flock(clients_lock, fcntl.LOCK_EX)
    news.put("dismissed")


def _outwait_server(server: subprocess.Popen[bytes], news: News) -> None:
    """Its output passes through here, because on a full disk the log would not get it."""
    assert server.stdout is not None
    is_crippled = False
    for line in server.stdout:
        _note(line)
        if not is_crippled and (is_crippled := bool(CRIPPLED.search(line))):
            Thread(target=_outwait_full_disk, args=(news,), daemon=True).start()
    server.wait()
    news.put("died")


def _outwait_full_disk(news: News) -> None:
    """Until then the server can still be read. Its clients will start the next one."""
    while not has_room(Path()):
        time.sleep(LOOK_EVERY_S)
    news.put("dismissed")


def _note(line: bytes) -> None:
    with suppress(OSError):
        os.write(sys.stdout.fileno(), line)


def _launch(program: str, port: int, server_lock: int) -> subprocess.Popen[bytes]:
    keeper = os.getpid()

    def die_with_keeper() -> None:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != keeper:
            os._exit(1)

    return subprocess.Popen(
        [program, "--config", Path.cwd() / CONFIGURATION, "--port", str(port)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[server_lock],  # so that even an orphan keeps a second server off its store
        preexec_fn=die_with_keeper if sys.platform == "linux" else None,
    )


def _stop(server: subprocess.Popen[bytes], news: News) -> None:
    server.terminate()
    try:
        while news.get(timeout=STOP_TIMEOUT_S) != "died":
            pass
    except Empty:
        server.kill()
    server.wait()


def main() -> None:
    program, port, server_lock = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    # After the fork we descend from no client, so killing a client's whole tree misses us.
    if os.fork() == 0:
        keep(program, port, server_lock)
        # Before `clients.lock` goes: whoever waits for that must find the server's place free.
        os.close(server_lock)
    os._exit(0)


if __name__ == "__main__":
    main()
