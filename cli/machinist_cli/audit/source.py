"""Where a log and its blobs are read from: this home's NATS, or a control plane's API."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from machinist_cli.control_plane import ControlPlane, is_remote, path_of
from machinist_cli.home import Home
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.issue import IssueRef
lazy from machinist_events.blobs import MissingBlobError
lazy from machinist_events.log import DamagedLogError


@dataclass(frozen=True)
class Source:
    stored: bytes
    blob: Callable[[str], Awaitable[bytes]]
    damage: DamagedLogError | None = None


@asynccontextmanager
async def open_source(home: Home, issue: IssueRef) -> AsyncIterator[Source]:
    if is_remote(home):
        plane = ControlPlane(home)
        stored = await plane.call("GET", f"{path_of(issue)}/events")
        yield Source(stored, partial(_fetch, plane))
        return
    async with home.bus(issue) as bus:
        try:
            source = Source((await bus.log.read(issue)).stored, bus.blobs.get)
        except DamagedLogError as error:
            source = Source(await bus.log.stored(issue), bus.blobs.get, error)
        if not (source.stored or source.damage):
            raise NoRecordError(issue)
        yield source


async def _fetch(plane: ControlPlane, digest: str) -> bytes:
    """As `Blobs.get`. An auditor takes no server's word for what a hash names."""
    try:
        data = await plane.call("GET", f"blobs/{digest}")
    except FaultError as error:
        if error.fault == (missing := MissingBlobError(digest)).fault:
            raise missing from error
        raise
    if hashlib.sha256(data).hexdigest() != digest:
        raise FaultError(
            f"The control plane gave other bytes for the blob {digest}",
            "Check control_plane.url, and any proxy before it.",
        )
    return data
