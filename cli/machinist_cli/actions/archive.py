"""What an artifact holds: one issue's log and the bundle of an unpushed head. No transcript."""

import asyncio
import hashlib
import io
import zipfile
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from machinist_cli.follow import Follower
from machinist_events import chain
from machinist_events.bus import Bus
from machinist_events.issue import IssueRef
from machinist_events.log import MESSAGE_BYTES_MAX, Position
from machinist_events.outages import OUTAGES
from machinist_events.schema import Assigned, Event
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import Run

BYTES_MAX = 200_000_000
LOG = "events.jsonl"


class UnfitError(Exception):
    """Why an artifact cannot be resumed from."""


@dataclass(frozen=True)
class Archive:
    stored: bytes
    hashes: frozenset[str]  # of every line
    bundle: bytes | None

    @classmethod
    def unpack(cls, zipped: bytes, issue: IssueRef) -> Self:
        """Members are read by name and never extracted."""
        try:
            with zipfile.ZipFile(io.BytesIO(zipped)) as folder:
                if sum(member.file_size for member in folder.infolist()) > BYTES_MAX:
                    raise UnfitError(f"it unpacks to over {BYTES_MAX:,} bytes")
                stored = folder.read(LOG)
                events, _ = chain.follow(chain.Tip(), stored)
                digest = _bundle_of(_run_of(events, issue))
                bundle = folder.read(f"{digest}.bundle") if digest else None
        except chain.BrokenChainError as error:
            raise UnfitError(f"its chain is broken: {error}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError) as error:
            raise UnfitError(f"it is incomplete ({error})") from error
        if bundle is not None and hashlib.sha256(bundle).hexdigest() != digest:
            raise UnfitError("its bundle is damaged")
        if max(map(len, chain.commits(events, stored))) > MESSAGE_BYTES_MAX:
            raise UnfitError(f"it holds a commit of over {MESSAGE_BYTES_MAX:,} bytes")
        hashes = frozenset(hashlib.sha256(line).hexdigest() for line in stored.splitlines())
        return cls(stored, hashes, bundle)

    async def restore(self, bus: Bus, issue: IssueRef) -> None:
        if self.bundle is not None:
            await bus.blobs.put(self.bundle)
        await bus.log.restore(issue, Position(), self.stored)


def _run_of(events: list[Event], issue: IssueRef) -> Run:
    assigned = {event.issue.ref.key for event in events if isinstance(event, Assigned)}
    if assigned != {issue.key} or (run := fold(None, events)) is None:
        raise UnfitError(f"it holds no work on {issue}")
    return run


def _bundle_of(run: Run | None) -> str | None:
    return run.revision.bundle if run and not run.is_pushed else None


@asynccontextmanager
async def saving(bus: Bus, issue: IssueRef, folder: Path) -> AsyncIterator[None]:
    """Keep the folder fit to upload at any moment, as a runner may kill us without notice."""
    copy, follower = _Copy(bus, issue, folder), Follower(bus, issue)
    async with follower.live():
        keeping_up: asyncio.Task[object] = asyncio.create_task(follower.until(copy.update))
        try:
            yield
        finally:
            keeping_up.cancel()
            await asyncio.gather(keeping_up, return_exceptions=True)
            with suppress(*OUTAGES):
                await copy.update()


class _Copy:
    def __init__(self, bus: Bus, issue: IssueRef, folder: Path) -> None:
        self._bus, self._issue, self._folder = bus, issue, folder
        self._run: Run | None = None
        self._position = Position()
        self._stored = b""

    async def update(self) -> None:
        page = await self._bus.log.read(self._issue, self._position)
        if not page.events:
            return
        run = fold(self._run, page.events)
        digest = _bundle_of(run)
        bundle = self._folder / f"{digest}.bundle"
        if digest and not bundle.exists():
            self._write(bundle, await self._bus.blobs.get(digest))
        self._write(self._folder / LOG, self._stored + page.stored)
        self._run, self._position, self._stored = run, page.end, self._stored + page.stored
        for superseded in set(self._folder.glob("*.bundle")) - {bundle}:
            superseded.unlink()

    def _write(self, path: Path, data: bytes) -> None:
        self._folder.mkdir(exist_ok=True)
        partial = self._folder.with_suffix(".partial")
        partial.write_bytes(data)
        partial.replace(path)
