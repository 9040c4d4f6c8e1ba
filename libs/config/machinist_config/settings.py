"""`config.toml` and, laid over it, `worker.toml`. Both are optional."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from machinist_config import parsing
from machinist_config.commits import CommitSettings
from machinist_config.gateway import GatewaySettings
from machinist_config.repository import RepositorySettings
from machinist_config.sandbox import SandboxSettings
from machinist_config.values import Duration, Table
from machinist_events.steps import Role

type Count = Annotated[int, Meta(ge=1)]

_BUILT_IN_EXECUTORS = ("claude", "codex")


class Server(Table, frozen=True):
    listen: str = "127.0.0.1:7331"
    max_concurrent_jobs: Count = 8
    worker_token_file: Path | None = None
    reader_token_file: Path | None = None


class Worker(Table, frozen=True):
    agents: Count = 8
    gates: Count = 4


class ControlPlane(Table, frozen=True):
    url: str | None = None
    token_file: Path | None = None


class Nats(Table, frozen=True):
    url: str | None = None
    credentials_file: Path | None = None
    user: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    replicas: Annotated[int, Meta(ge=1, le=5)] = 1


class Audit(Table, frozen=True):
    seal_key_file: Path | None = None
    blob_retention: Duration | None = None  # for ever


class GitHub(Table, frozen=True):
    api_url: str = field(
        default_factory=lambda: os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    )
    api_version: str = "2022-11-28"
    write_interval: Duration = Duration(1)
    app_id: int | str | None = None
    private_key_file: Path | None = None
    repositories: frozendict[str, str] = frozendict()

    def __post_init__(self) -> None:
        if not self.api_url.lower().startswith(("https://", "http://")):
            raise ValueError(f"`api_url` {self.api_url!r} does not start with https:// or http://")
        if (self.app_id is None) != (self.private_key_file is None):
            raise ValueError("`app_id` and `private_key_file` go together")
        for name, repository in self.repositories.items():
            if not re.fullmatch(r"[\w-]+/(\*|[\w.-]+)", repository, re.ASCII):
                raise ValueError(f"`repositories.{name}` is neither owner/name nor owner/*")


class Repository(RepositorySettings, frozen=True):
    path: Path | None = None


class Trigger(Table, frozen=True):
    label: str = "machinist:requested"
    every: Duration = Duration(10)
    allow_bots: tuple[str, ...] = ()
    command: Literal["foreman"] = "foreman"

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError('`every` must be at least "1s"')


class Triggers(Table, frozen=True):
    github: frozendict[str, Trigger] = frozendict()


class Agent(Table, frozen=True):
    executor: str | None = None
    model: str | None = None
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None and self.timeout <= 0:
            raise ValueError("`timeout` must be more than zero")


class Commands(Table, frozen=True):
    foreman: Agent = Agent()


class Executor(Table, frozen=True):
    command: Annotated[tuple[str, ...], Meta(min_length=1)]


class Limits(Table, frozen=True):
    strikes: Count = 3
    attempts: Count = 3
    tokens_per_issue: Count = 20_000_000
    test_timeout: Duration = Duration(1800)
    checks_grace: Duration = Duration(60)
    checks_timeout: Duration = Duration(1800)

    def __post_init__(self) -> None:
        if self.test_timeout <= 0:
            raise ValueError("`test_timeout` must be more than zero")


class Settings(Table, frozen=True):
    server: Server = Server()
    worker: Worker = Worker()
    control_plane: ControlPlane = ControlPlane()
    nats: Nats = Nats()
    audit: Audit = Audit()
    github: GitHub = field(default_factory=GitHub)
    repositories: frozendict[str, Repository] = frozendict()
    triggers: Triggers = Triggers()
    commands: Commands = Commands()
    roles: frozendict[Role | Literal["spec"], Agent] = frozendict()
    executors: frozendict[str, Executor] = frozendict()
    sandbox: SandboxSettings = SandboxSettings()
    gateway: GatewaySettings = GatewaySettings()
    commits: CommitSettings = CommitSettings()
    limits: Limits = Limits()


def find_home() -> Path:
    return Path(os.environ.get("MACHINIST_HOME") or "~/.machinist").expanduser().absolute()


def load(home: Path) -> Settings:
    values: dict[str, Any] = {}
    settings = parsing.build(values, Settings, "$GITHUB_API_URL", home)
    files = [file for file in (home / "config.toml", home / "worker.toml") if file.exists()]
    for file in files:
        values = parsing.overlay(values, parsing.read(file, Settings))
        settings = parsing.build(values, Settings, str(file), home)
    for agent in (settings.commands.foreman, *settings.roles.values()):
        if agent.executor is not None:
            _executor_name(settings, agent.executor, " or ".join(map(str, files)))
    return settings


def executor_of(settings: Settings, role: Role | Literal["spec"] | None) -> str:
    """The name of a role's executor, or of the default one."""
    own = settings.roles.get(role, Agent()).executor if role else None
    return _executor_name(settings, own or settings.commands.foreman.executor or "claude", "")


def _executor_name(settings: Settings, written: str, file: str) -> str:
    names = (*_BUILT_IN_EXECUTORS, *settings.executors)
    return parsing.choose(written, names, file, f"executor `{written}`")
