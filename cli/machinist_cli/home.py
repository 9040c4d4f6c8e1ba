"""Machinist's home: its settings, its NATS server, and who is working on which issue."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from machinist_cli.embedded.locks import Lock
from machinist_cli.embedded.server import embedded_server
from machinist_config import settings as configuration
from machinist_config.settings import Nats, Settings
from machinist_events import full_disk
from machinist_events.bus import Bus, connect
from machinist_events.issue import IssueRef
from machinist_events.storage import Storage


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
        storage = Storage(nats.replicas, retention or 0) if keeps_streams or not nats.url else None
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with AsyncExitStack() as stack:
            if url := nats.url:
                credentials = _credentials(nats)
            else:
                tell = partial(asyncio.get_running_loop().call_soon_threadsafe, full_disk.complain)
                joining = embedded_server(self.path, on_full=tell)
                address = await asyncio.to_thread(stack.enter_context, joining)
                url, credentials = address.url, {"user": address.user, "password": address.password}
            yield await stack.enter_async_context(connect(url, only, storage, **credentials))

    def lane_lock(self, issue: IssueRef) -> Lock:
        """Whoever holds it runs the issue's services. It is free the moment that they die."""
        path = self.path / "lanes" / f"{issue.key}.lock"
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
