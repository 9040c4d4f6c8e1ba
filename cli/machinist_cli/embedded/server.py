"""One home has one `nats-server`, which lives from its first client's arrival to its last's exit.

Three locks in `home/nats` say all there is to know; no process id is ever stored or trusted.

    door.lock      held by the one client that is arriving or leaving
    clients.lock   shared by every client; the keeper stops the server once it can have it alone
    server.lock    held by the keeper and the server for as long as either lives
"""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from machinist_cli.embedded import keeper
from machinist_cli.embedded.locks import Lock, wait_until
from machinist_cli.embedded.program import find_program, plain_environment
from machinist_events.faults import FaultError

USER = "machinist"
PASSWORD = "password"
SERVER_LOCK = "server.lock"

ARRIVAL_TIMEOUT_S = 120  # a large store is checked before the server listens
DEPARTURE_TIMEOUT_S = keeper.STOP_TIMEOUT_S + 5
LOG_LINES_MAX = 3

# The store's path is relative to the server's working directory. So it needs no quoting, it follows
# a home that is moved, and a server whose home was deleted cannot write into a new one.
CONFIGURATION = """\
host: 127.0.0.1
logtime: false
jetstream {{ store_dir: ".", sync_interval: always }}
authorization {{ user: "{user}", password: "{password}" }}
"""


@dataclass(frozen=True)
class Address:
    url: str
    user: str
    password: str = field(repr=False)


@contextmanager
def embedded_server(home: Path) -> Iterator[Address]:
    """Join the home's server, starting it if need be. The last client to leave sees it stop."""
    folder = home.absolute() / "nats"
    with ExitStack() as stack:
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)
            door = stack.enter_context(Lock(folder / "door.lock"))
            clients = stack.enter_context(Lock(folder / keeper.CLIENTS_LOCK))
            server = stack.enter_context(Lock(folder / SERVER_LOCK))
            _wait(door.take, f"Another Machinist process keeps {folder} locked")
            stack.callback(_leave, door, clients, server)
            address = _arrive(folder, clients, server)
            door.release()
        except OSError as error:
            raise FaultError(
                f"The event log's folder {folder} cannot be used: {error.strerror}.",
                "Set MACHINIST_HOME to a local folder that you can write to.",
            ) from error
        yield address


def _arrive(folder: Path, clients: Lock, server: Lock) -> Address:
    log = folder / keeper.LOG
    has_company = clients.is_shared_by_others()
    _wait(clients.share, f"The previous nats-server of {folder} has not stopped")
    if server.is_free():
        # Clients that outlived their keeper are still trying the old address, so it comes back.
        old_port = keeper.listening_port(log) if has_company else None
        _start(folder, old_port)
    _wait(
        lambda: keeper.listening_port(log) or server.is_free(),
        f"The nats-server of {folder} is not listening",
    )
    port = keeper.listening_port(log)
    if port is None or server.is_free():
        raise FaultError(
            f"nats-server could not start: {_last_words(log)}",
            f"Remove that cause and try again; the whole output is in {log}.",
        )
    return Address(f"nats://127.0.0.1:{port}", USER, (folder / PASSWORD).read_text())


def _leave(door: Lock, clients: Lock, server: Lock) -> None:
    # Waiting is a courtesy to our caller: the keeper stops the server whether we wait or not.
    wait_until(door.take, timeout_s=DEPARTURE_TIMEOUT_S)
    clients.release()
    if not clients.is_shared_by_others():
        wait_until(server.is_free, timeout_s=DEPARTURE_TIMEOUT_S)
    door.release()


def _start(folder: Path, old_port: int | None) -> None:
    program = find_program()
    password = (folder / PASSWORD).read_text() if old_port else secrets.token_urlsafe()
    _write_private(folder / PASSWORD, password)
    _write_private(
        folder / keeper.CONFIGURATION, CONFIGURATION.format(user=USER, password=password)
    )
    _write_private(folder / keeper.LOG, "")
    # A lock of its own, because the keeper's copy would be released together with ours.
    with Lock(folder / SERVER_LOCK) as lock, (folder / keeper.LOG).open("ab") as log:
        _wait(lock.take, f"Another nats-server is using {folder}")
        arguments = [program, old_port or keeper.ANY_PORT, lock.descriptor]
        subprocess.run(
            [sys.executable, "-I", "-S", keeper.__file__, *map(str, arguments)],
            cwd=folder,
            env=plain_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock.descriptor],
            start_new_session=True,
        )


def _write_private(path: Path, text: str) -> None:
    with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


def _last_words(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines()
    complaints = [line for line in lines if line and not re.search(r"\[(INF|WRN)\]", line)]
    return "; ".join(complaints[-LOG_LINES_MAX:])


def _wait(condition: Callable[[], object], complaint: str) -> None:
    if not wait_until(condition, timeout_s=ARRIVAL_TIMEOUT_S):
        raise FaultError(
            f"{complaint} after {ARRIVAL_TIMEOUT_S} seconds.",
            "Resume or end any suspended Machinist process, then try again.",
            kind="transient",
        )
