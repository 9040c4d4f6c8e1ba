"""The one place where services are put together. They share a process here, and nothing else."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from copy import replace
from dataclasses import dataclass
from functools import partial
from typing import Any

from machinist_cli.home import Home
from machinist_cli.room import with_room
from machinist_cli.terminal import say
from machinist_events.bus import Bus
from machinist_events.steps import Result, Worker
from machinist_events.worker import Crew, Order
from machinist_git.author import author_config
from machinist_git.mirror import Mirrors
from machinist_github.session import GitHub, Rights, open_github
from machinist_screening.secrets import Secrets, held_values
from machinist_screening.text import cut, plain
lazy from machinist_agent_runner.casting import Casting
lazy from machinist_agent_runner.prompt import load_pages
lazy from machinist_agent_runner.service import Runner
lazy from machinist_cli.audit.seal_key import seal_key
lazy from machinist_gate.service import Gate
lazy from machinist_gateway.gateway import Gateway, open_gateway
lazy from machinist_intake.admission import Admission
lazy from machinist_intake.reception import Reception
lazy from machinist_intake.watch import Watch
lazy from machinist_orchestrator.service import Orchestrator
lazy from machinist_publisher.service import Publisher
lazy from machinist_sandbox.choice import open_sandbox
lazy from machinist_sandbox.contract import Sandbox

_FAULT_BYTES_MAX = 4_000


@dataclass(frozen=True)
class Plant:
    """What the services of one process are built from."""

    home: Home
    bus: Bus
    github: GitHub
    mirrors: Mirrors
    secrets: Secrets

    def reception(self) -> Reception:
        return Reception(self.bus, Admission(self.home.settings, self.github, self.mirrors))

    def watch(self) -> Watch:
        return Watch(self.bus, self.github, self.mirrors, self.secrets)

    def publisher(self) -> Publisher:
        return Publisher(self.bus, self.github, self.mirrors)

    @asynccontextmanager
    async def workshop(self, *, commits: bool = True) -> AsyncIterator[tuple[Runner, Gate]]:
        """The two services that run untrusted code. Only the runner's permits reach a model."""
        home, settings = self.home.path, self.home.settings
        casting, pages = Casting(settings, home), load_pages(home / "prompts")
        async with open_workshop(self.home) as (sandbox, gateway):
            secrets = _held(*self.github.secrets, *gateway.secrets)
            author = author_config(settings.commits) if commits else self.mirrors.author
            mirrors = replace(self.mirrors, author=author)
            common = (self.bus, mirrors, sandbox, secrets)
            yield Runner(*common, casting, pages), Gate(*common, settings.limits.test_timeout)

    def crew(
        self, worker: Worker, perform: Callable[[Order], Awaitable[Result]], slots: int
    ) -> Crew:
        perform = partial(with_room, self.home.path, perform)
        is_clustered = self.home.settings.nats.replicas > 1
        return Crew(self.bus, worker, perform, self._scrub, slots, is_clustered=is_clustered)

    def _scrub(self, text: str) -> str:
        return cut(self.secrets.redact(plain(text)), _FAULT_BYTES_MAX, keep="ends")


async def orchestrator(home: Home, bus: Bus) -> Orchestrator:
    if bus.storage and not (bus.only and home.settings.nats.url):  # a guest changes no setting
        await bus.storage.enforce(bus.client)
    return Orchestrator(bus, seal_key(home), home.settings.server.max_concurrent_jobs)


@asynccontextmanager
async def open_plant(
    home: Home, bus: Bus, rights: Rights, token: str | None = None
) -> AsyncIterator[Plant]:
    async with open_github(home.settings.github, rights, say, bus, token) as github:
        secrets = _held(*github.secrets)
        yield Plant(home, bus, github, Mirrors(home.path / "git", github.git_token), secrets)


@asynccontextmanager
async def open_workshop(home: Home) -> AsyncIterator[tuple[Sandbox, Gateway]]:
    settings = home.settings
    async with (
        open_gateway(settings.gateway, settings.sandbox.private_hosts) as gateway,
        open_sandbox(settings.sandbox, home.path, gateway) as sandbox,
    ):
        yield sandbox, gateway


def _held(*values: str) -> Secrets:
    return Secrets([*values, *held_values(os.environ)])


@asynccontextmanager
async def running(*services: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Serve for the length of the block. A service that fails ends the block."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(service) for service in services]
        yield
        for task in tasks:
            task.cancel()
