"""The seam under the workspace logic: named storage, and processes that see some of it.

A lot is the storage of one workspace or one cache entry. A site writes to the volumes of its own
lot and only reads those of any other, which is all that keeps workspaces apart.
"""

import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from machinist_events.policy import Service
from machinist_sandbox.contract import Program

type Slot = Literal[
    "files",  # the checkout
    "home",
    "exchange",
    "notes",  # the trusted git directory of `files`
    "history",  # the `notes` of the base commit, whose objects the others borrow
    "seed-files",  # what `files` and `home` are copied from
    "seed-home",
]
type Sink = Callable[[bytes], None]
type Serve = Callable[[socket.socket], Awaitable[None]]  # takes each connection to the gateway
type Chore = tuple[str, ...]  # a name from `inside.chores.CHORES`, and its arguments

PATHS: Mapping[Slot, str] = frozendict(
    {
        "files": "/workspace",
        "home": "/home/sandbox",
        "exchange": "/machinist/exchange",
        "notes": "/machinist/notes",
        "history": "/machinist/history",
        "seed-files": "/machinist/seed-files",
        "seed-home": "/machinist/seed-home",
    }
)
_COMMANDS_WRITE: tuple[Slot, ...] = ("files", "home", "exchange")
_COMMANDS_READ: tuple[Slot, ...] = ("notes", "history")

NOBODY = 65534  # the one unprivileged user that nearly every image can name
PASSWD_HOME = "/nonexistent"  # Debian's for `nobody`, where Java and others look whatever HOME says
GATEWAY_PORT = 3128
CHUNK_BYTES = 256 * 1024
CODE = "/machinist/code"  # holds `machinist_sandbox.inside`
CHORE_MEMORY_MB = 4096
CHORE_PROCESSES = 512


@dataclass(frozen=True)
class Volume:
    lot: str
    slot: Slot


@dataclass(frozen=True)
class Mounts:
    lot: str
    volumes: Mapping[Slot, Volume]
    # No command will run, and git replaces a file and never edits it. So a backend that can may
    # fill `files` with hard links to `seed-files`.
    may_link: bool = False
    is_followed: bool = False  # by another copy of the same seeds, which may be made ahead

    def for_chores(self) -> list[tuple[Slot, Volume, bool]]:
        """Each slot, its volume, and whether it can be written."""
        return [(slot, volume, volume.lot == self.lot) for slot, volume in self.volumes.items()]

    def for_commands(self) -> list[tuple[Slot, Volume, bool]]:
        return [
            (slot, volume, is_own and slot in _COMMANDS_WRITE)
            for slot, volume, is_own in self.for_chores()
            if slot in _COMMANDS_WRITE + _COMMANDS_READ
        ]


@dataclass(frozen=True)
class Runtime:
    """What commands run on."""

    fingerprint: str  # changes whenever `setup` might make something else
    image: str | None = None
    machine: str | None = None  # if it may differ from ours


@dataclass(frozen=True, kw_only=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    programs: Sequence[Program]
    services: Mapping[str, Service]  # the backend starts those that have an image
    serve: Serve
    stdout: Sink
    stderr: Sink


@dataclass(frozen=True)
class ServiceState:
    has_failed: bool
    output: bytes


class Process(Protocol):
    """Leaving its block ends everything that it started, and delivers the last of its output."""

    async def send(self, data: bytes) -> None:
        """Write to standard input. What nobody will read any more is dropped."""

    def close_input(self) -> None: ...

    async def wait(self) -> int | None:
        """The exit code, or None if the memory limit ended it."""


class Running(Process, Protocol):
    async def knock(self, port: int, greeting: bytes) -> bytes | None:
        """As `inside.ports.knock`, on the command's loopback."""

    async def service(self, name: str, size_max: int) -> ServiceState:
        """How a service that the backend started is doing."""


class Site(Protocol):
    """Where one workspace's processes run, one at a time."""

    @property
    def paths(self) -> Mapping[Slot, str]: ...

    @property
    def gateway_url(self) -> str: ...

    @property
    def hides_chores(self) -> bool:
        """Whether a command can neither see nor signal a chore, which may then wait beside it."""

    def locate(self, program: Program) -> str: ...

    async def stage(self, files: Mapping[str, bytes]) -> None:
        """As `inside.exchange.stage`."""

    async def read(self, name: str, size_max: int) -> bytes | None:
        """As `inside.exchange.read`."""

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        """Do those that are safe without a sandbox of their own, and return the rest."""

    def chore(
        self, request: str, stdout: Sink, stderr: Sink
    ) -> AbstractAsyncContextManager[Process]:
        """Start `inside.chores` with trusted tools and no way out."""

    def start(self, launch: Launch) -> AbstractAsyncContextManager[Running]: ...

    async def keep(self) -> None:
        """Let other sites mount the lot's files, home and notes as they are now."""


class Backend(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def has_fixed_paths(self) -> bool:
        """Whether all sites have the same paths. If not, what `setup` made cannot be copied."""

    async def runtime(self, image: str) -> Runtime:
        """Make an image ready, or describe what stands in for it."""

    async def volumes(self) -> set[Volume]:
        """All that this home has, in use or not."""

    async def remove(self, lot: str) -> None:
        """Remove a lot and whatever ran on it. What cannot go now is left for the next sweep."""

    def site(self, mounts: Mounts, runtime: Runtime) -> AbstractAsyncContextManager[Site]:
        """Create the lot's own volumes, empty and writable by `NOBODY`."""


def inside(python: str, code: str, module: str) -> list[str]:
    """The command line of an `inside` module, deaf to the environment and the working folder."""
    script = f"from machinist_sandbox.inside.{module} import main; main()"
    return [python, "-I", "-S", "-c", f"import sys; sys.path.append({code!r}); {script}"]


def program_folder(program: Program) -> str:
    return f"/machinist/programs/{program.name}"


def program_path(program: Program) -> str:
    return f"{program_folder(program)}/{program.path.name}"
