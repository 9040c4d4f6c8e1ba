"""Where a log and its blobs are read from: this home's NATS, or a control plane's API."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from machinist_cli.control_plane import ControlPlane, is_remote, path_of
from machinist_cli.home import Home
from machinist_events.faults import NoRecordError
from machinist_events.issue import IssueRef


@dataclass(frozen=True)
class Source:
    stored: bytes
    blob: Callable[[str], Awaitable[bytes]]


@asynccontextmanager
async def open_source(home: Home, issue: IssueRef) -> AsyncIterator[Source]:
    if is_remote(home):
        plane = ControlPlane(home)
        stored = await plane.call("GET", f"{path_of(issue)}/events")
        yield Source(stored, lambda digest: plane.call("GET", f"blobs/{digest}"))
        return
    async with home.bus(issue) as bus:
        if not (stored := await bus.log.stored(issue)):
            raise NoRecordError(issue)
        yield Source(stored, bus.blobs.get)
