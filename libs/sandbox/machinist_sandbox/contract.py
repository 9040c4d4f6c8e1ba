"""What every sandbox offers. No path is shared: commits and bytes go in, and bytes come out."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Literal, Protocol

from machinist_events.policy import Environment
from machinist_gateway.permit import ModelAccess, Traffic

type Setup = Literal[
    "none",  # the bare checkout, with no services
    "files",  # the checkout of "base", which it shares, with no services and an empty home
    "base",  # what `setup` made at the base commit, under the head's files
    "head",  # that, and `setup` run again on the head with the restricted hosts
]
type Collect = Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Source:
    """Two commits of a trusted bare repository, which a sandbox never sees."""

    repository: str
    git_dir: Path
    base: str
    head: str


@dataclass(frozen=True)
class Program:
    """A file or folder of this machine that a command needs, read-only."""

    name: str
    path: Path


@dataclass(frozen=True)
class Platform:
    """What a program must be built for to run in a sandbox."""

    system: Literal["linux", "darwin"]
    machine: Literal["x64", "arm64"]
    libc: Literal["glibc", "musl"] | None


@dataclass(frozen=True, kw_only=True)
class Command:
    argv: Sequence[str]
    timeout_s: float
    stdin: bytes = b""
    env: Mapping[str, str] = frozendict()
    files: Mapping[str, bytes] = frozendict()  # by name, put in `Workspace.exchange`
    answer_file: str | None = None  # a name there, read back at the end
    programs: Sequence[Program] = ()
    model: ModelAccess | None = None
    merge_stderr: bool = False
    # Sees each line of standard output, and says whether the command has given its answer. After
    # that, or once `answer_file` holds JSON, a command that does not exit gets a short grace.
    on_line: Callable[[bytes], bool] | None = None
    lines_per_s_max: float = inf  # `on_line` does not see the rest of a flood


@dataclass(frozen=True, kw_only=True)
class Outcome:
    exit_code: int | None  # None if the sandbox was ended before the command exited
    ended_by: Literal["exit", "grace", "timeout", "memory", "budget"]
    stdout: bytes  # past the output limit: its start and its end, with the cut stated
    stderr: bytes
    answer: bytes | None
    traffic: Traffic
    duration_s: float


@dataclass(frozen=True)
class SetupRun:
    """One `setup` command, which may have run earlier and been cached."""

    command: str
    outcome: Outcome


class Workspace(Protocol):
    """A checkout of `Source.head`, with history. Commands run in it one after another."""

    @property
    def exchange(self) -> str:
        """The folder, as a command sees it, that holds `Command.files` and the answer."""

    @property
    def gateway_url(self) -> str:
        """The gateway, as a command sees it."""

    @property
    def image(self) -> str | None:
        """The digest of the image in use, if there is one."""

    @property
    def setup(self) -> Sequence[SetupRun]:
        """The latest `setup`, up to its first failure. The workspace is usable either way."""

    @property
    def altered(self) -> frozenset[str]:
        """The paths that the head's `setup` left otherwise than the base's did."""

    def locate(self, program: Program) -> str:
        """The program's path, as a command sees it."""

    async def run(self, command: Command) -> Outcome:
        """Run in a fresh sandbox, of which nothing is left on return or on cancellation."""

    async def revert(self, paths: Sequence[str]) -> None:
        """Undo what `setup` did to these paths, before any command has run."""

    async def switch(self, commit: str) -> None:
        """Make the tracked files those of another commit, keeping what `setup` made."""

    async def collect(self) -> bytes:
        """A bundle with one commit on `Source.head`: every file that git does not ignore."""

    def collecting(self) -> AbstractAsyncContextManager[Collect]:
        """One later call of `collect`, made ready while commands run."""


class Sandbox(Protocol):
    @property
    def kind(self) -> str: ...

    async def platform(self, environment: Environment) -> Platform:
        """Make sure that the environment can be provided, and say what runs in it."""

    async def finds(self, environment: Environment, program: str) -> bool:
        """Whether a command could start this program without bringing it in."""

    def workspace(
        self,
        source: Source,
        environment: Environment,
        *,
        setup: Setup,
        read_only: bool,
        is_followed: bool = False,
    ) -> AbstractAsyncContextManager[Workspace]:
        """Read-only workspaces of one commit share their files.

        A writable one that `is_followed` by another on the same base lets that be prepared.
        """
