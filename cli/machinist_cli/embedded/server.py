"""One home has one `nats-server`, which lives from its first client's arrival to its last's exit.

Three locks in `home/nats` say all there is to know; no process id is ever stored or trusted.

    door.lock      held by the one client that is arriving, leaving or starting the server
    clients.lock   shared by every client; the keeper stops the server once it can have it alone
    server.lock    held by the keeper and the server for as long as either lives

Every client also watches for the server's death, and starts another at the same address.
"""

import errno
import logging
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread

from machinist_cli.embedded import keeper
from machinist_cli.embedded.locks import Lock, wait_until
from machinist_cli.embedded.program import find_program, plain_environment
from machinist_events.faults import FaultError

USER = "machinist"
PASSWORD = "password"
PORT = "port"
SERVER_LOCK = "server.lock"

ARRIVAL_TIMEOUT_S = 120  # a large store is checked before the server listens
DEPARTURE_TIMEOUT_S = keeper.STOP_TIMEOUT_S + 5
LOG_LINES_MAX = 3
WATCH_EVERY_S = 0.2
RESTART_PAUSE_S = 2

# The store's path is relative to the server's working directory. So it needs no quoting, it follows
# a home that is moved, and a server whose home was deleted cannot write into a new one.
# Left to itself, NATS would refuse every write once the store is 3/4 the size of the free space.
CONFIGURATION = """\
host: 127.0.0.1
logtime: false
jetstream {{ store_dir: ".", sync_interval: always, max_file_store: 1000TB }}
authorization {{ user: "{user}", password: "{password}" }}
"""
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Address:
    url: str
    user: str
    password: str = field(repr=False)


@contextmanager
def embedded_server(home: Path, on_full: Callable[[], object] = lambda: None) -> Iterator[Address]:
    """Join the home's server, starting it if need be. The last client to leave sees it stop.

    Another thread calls `on_full` while the disk is full, when a newer server just falls silent.
    """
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
            raise _unusable(folder, error) from error
        has_left = Event()
        watch = Thread(target=_watch, args=(folder, door, server, has_left, on_full), daemon=True)
        watch.start()
        stack.callback(watch.join)
        stack.callback(has_left.set)
        yield address


def _unusable(folder: Path, error: OSError) -> FaultError:
    cause = f"The event log's folder {folder} cannot be used: {error.strerror}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return FaultError(cause, "Make room on that disk, then try again.", kind="transient")
    return FaultError(cause, "Set MACHINIST_HOME to a local folder that you can write to.")


def _arrive(folder: Path, clients: Lock, server: Lock) -> Address:
    log = folder / keeper.LOG
    has_company = clients.is_shared_by_others()
    _wait(clients.share, f"The previous nats-server of {folder} has not stopped")
    if server.is_unowned():
        # Clients that outlived their keeper are still trying the old address, so it comes back.
        _start(folder, _old_port(folder) if has_company else None)
    _wait(
        lambda: keeper.listening_port(log) or server.is_unowned(),
        f"The nats-server of {folder} is not listening",
    )
    port = keeper.listening_port(log)
    if port is None or server.is_unowned():
        raise FaultError(
            f"nats-server could not start: {_last_words(log)}",
            f"Remove that cause and try again; the whole output is in {log}.",
        )
    if port != _old_port(folder):
        _write_private(folder / PORT, str(port))
    return Address(f"nats://127.0.0.1:{port}", USER, (folder / PASSWORD).read_text())


def _watch(
    folder: Path, door: Lock, server: Lock, has_left: Event, on_full: Callable[[], object]
) -> None:
    while not has_left.wait(WATCH_EVERY_S):
        with suppress(OSError):  # the home may have been moved
            if not keeper.has_room(folder):
                on_full()
        if server.is_unowned() and door.take():
            try:
                was_sound = _restart(folder, server)
            finally:
                door.release()
            if not was_sound:
                has_left.wait(RESTART_PAUSE_S)


def _restart(folder: Path, server: Lock) -> bool:
    """False if the last server never came to listen, or no other can be started."""
    log = folder / keeper.LOG
    try:
        # Another client may have been quicker, or the home may have been deleted and made again.
        if not (server.is_unowned() and server.is_at(folder / SERVER_LOCK)):
            return True
        had_listened = keeper.listening_port(log) is not None
        _logger.warning("Starting nats-server again. %s", _last_words(log))
        _start(folder, _old_port(folder))
    except (FaultError, OSError) as error:
        _logger.warning("nats-server cannot be started again: %s", error)
        return False
    return had_listened


def _old_port(folder: Path) -> int | None:
    try:
        return int((folder / PORT).read_text())
    except FileNotFoundError, ValueError:
        return None


def _leave(door: Lock, clients: Lock, server: Lock) -> None:
    # Waiting is a courtesy to our caller: the keeper stops the server whether we wait or not.
    wait_until(door.take, timeout_s=DEPARTURE_TIMEOUT_S)
    clients.release()
    if not clients.is_shared_by_others():
        wait_until(server.is_unowned, timeout_s=DEPARTURE_TIMEOUT_S)
    door.release()


def _start(folder: Path, old_port: int | None) -> None:
    if not keeper.has_room(folder):  # recovery writes too
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    program = find_program()
    if not old_port:
        _write_private(folder / PASSWORD, password := secrets.token_urlsafe())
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
