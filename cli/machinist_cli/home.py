"""Machinist's home: its settings, its NATS server, and who is working on which issue."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Self

from machinist_cli.embedded.locks import Lock
from machinist_cli.embedded.server import Address, embedded_server
from machinist_config import settings as configuration
from machinist_config.settings import Nats, Settings
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
lazy from machinist_events import full_disk
lazy from machinist_events.bus import Bus, connect
lazy from machinist_events.storage import Storage

_ALL_LANES = "all"


@dataclass(frozen=True)
class Home:
    path: Path
    settings: Settings

    @classmethod
    def find(cls) -> Self:
        path = configuration.find_home()
        return cls(path, configuration.load(path))

    @asynccontextmanager
    async def bus(self, only: IssueRef | None, *, keeps_streams: bool = True) -> AsyncIterator[Bus]:
        """On a NATS of the operator's, a service's user may lack the right to make streams."""
        nats, retention = self.settings.nats, self.settings.audit.blob_retention
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with AsyncExitStack() as stack:
            if url := nats.url:
                credentials = _credentials(nats)
            else:
                address = await self._join_embedded(stack)
                url, credentials = address.url, {"user": address.user, "password": address.password}
            may_make = keeps_streams or not nats.url
            storage = Storage(nats.replicas, retention or 0) if may_make else None
            bus = await stack.enter_async_context(connect(url, only, storage, **credentials))
            if not nats.url:
                bus.log.use_consumers()
            yield bus

    async def _join_embedded(self, stack: AsyncExitStack) -> Address:
        loop = asyncio.get_running_loop()
        server = embedded_server(self.path, lambda: loop.call_soon_threadsafe(full_disk.complain))
        joining = loop.run_in_executor(None, stack.enter_context, server)
        import_module("machinist_events.bus")  # it takes about as long as the server does to start
        return await joining

    def lane_lock(self, issue: IssueRef) -> Lock:
        """Whoever holds it runs the issue's services. It is free the moment that they die."""
        return self._lock(issue.key)

    @asynccontextmanager
    async def at_work(self) -> AsyncIterator[None]:
        """For as long as an orchestrator may act here. On half a log it would decide wrongly."""
        with self._lock(_ALL_LANES) as lock:
            if not lock.share():
                cause = f"A restore into {self.path} is under way"
                raise FaultError(cause, "Try again once it has ended.", kind="transient")
            yield

    @contextmanager
    def restoring(self) -> Iterator[None]:
        with self._lock(_ALL_LANES) as lock:
            if not lock.take():
                cause = f"Another Machinist process is at work in {self.path}"
                raise FaultError(cause, "Stop it, then restore.")
            yield

    def _lock(self, name: str) -> Lock:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.path / "lanes" / f"{name}.lock"
        path.parent.mkdir(parents=True, exist_ok=True)
        return Lock(path)


def _credentials(nats: Nats) -> dict[str, Any]:
    password = nats.password_file and nats.password_file.read_text(encoding="utf-8-sig").strip()
    return {
        "user_credentials": nats.credentials_file,
        "user": nats.user,
        "password": password,
        "tls": nats.ca_file and ssl.create_default_context(cafile=nats.ca_file),
    }
