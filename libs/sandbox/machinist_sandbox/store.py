"""Which lots stay: those that a live process holds, and those that the setup cache lists.

A holder takes its lease before the lot exists, and a lot is listed only once it is complete. So
a crash at any moment leaves only lots that the next sweep can tell from the rest.
"""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import msgspec

from machinist_config.locks import locked, try_lock
from machinist_events.tasks import finish
from machinist_sandbox.backend import Backend, Volume
from machinist_sandbox.contract import SetupRun
from machinist_sandbox.lull import Lull

_REMOVAL_WAIT_S = 600


class Snapshot(msgspec.Struct, frozen=True, kw_only=True):
    """A lot that holds a checkout and a home, and that nothing writes to any more."""

    lot: str
    setup: tuple[SetupRun, ...] = ()
    hosts: frozenset[str] = frozenset()  # those that `setup` reached at the base commit
    generation: int = 0  # how many earlier entries handed their downloads down to it

    @property
    def has_failed(self) -> bool:
        return any(run.outcome.exit_code != 0 for run in self.setup)


class _Listed(msgspec.Struct):
    lot: str


type Build = Callable[[str, Snapshot | None], Awaitable[Snapshot]]


class Store:
    def __init__(self, folder: Path, backend: Backend, entries_max: int) -> None:
        self._backend = backend
        self._entries_max = entries_max
        self._leases = folder / "leases"
        self._cache = folder / "cache"
        self.lull = Lull()
        self._removals: set[asyncio.Task[None]] = set()
        for path in (self._leases, self._cache):
            path.mkdir(parents=True, exist_ok=True)

    @asynccontextmanager
    async def lot(self) -> AsyncIterator[str]:
        """A new lot. Unless it is listed by then, it is removed in the next lull after."""
        lot = secrets.token_hex(8)
        try:
            async with self._lease(lot):
                yield lot
        finally:
            removal = asyncio.create_task(self._discard_in_a_lull(lot))
            self._removals.add(removal)
            removal.add_done_callback(self._removals.discard)

    @asynccontextmanager
    async def entry(
        self, lineage: str, commit: str, build: Build, wait_s: float
    ) -> AsyncIterator[Snapshot]:
        """The cached snapshot, built once if need be. `build` is given the lineage's last one."""
        record = self._cache / f"{lineage}-{commit}.json"
        async with AsyncExitStack() as held:
            async with locked(self._leases / record.stem, shared=False, wait_s=wait_s):
                snapshot = await self._hold(record, held)
                if snapshot is None:
                    lot = await held.enter_async_context(self.lot())
                    async with AsyncExitStack() as donor:
                        kin = self._records(f"{lineage}-")
                        earlier = await self._hold(kin[0], donor) if kin else None
                        snapshot = await build(lot, earlier)
                    if not snapshot.has_failed:
                        draft = record.with_suffix(".draft")
                        draft.write_bytes(msgspec.json.encode(snapshot))
                        draft.replace(record)
                        await self._trim()
            yield snapshot

    async def sweep(self) -> None:
        """Remove what dead processes left, and the entries past the limit."""
        with self.lull.waived():
            await finish(asyncio.gather(*self._removals))
        await self._discard_unheld()
        await self._trim()
        # What one dead lot's containers had mounted could not go before they did.
        await self._discard_unheld()

    async def _discard_unheld(self) -> None:
        lots = {volume.lot for volume in await self._backend.volumes()}
        for lot in lots | {lease.name for lease in self._leases.iterdir()}:
            await self._discard(lot)

    @asynccontextmanager
    async def _lease(self, lot: str) -> AsyncIterator[None]:
        async with locked(self._leases / lot, shared=True, wait_s=_REMOVAL_WAIT_S):
            yield

    async def _hold(self, record: Path, held: AsyncExitStack) -> Snapshot | None:
        if (snapshot := _load(record, Snapshot)) is None:
            return None
        await held.enter_async_context(self._lease(snapshot.lot))
        # It may have been evicted meanwhile, or pruned from the engine by its user.
        needed = {Volume(snapshot.lot, slot) for slot in ("files", "home", "notes")}
        if not (needed <= await self._backend.volumes() and _touch(record)):
            return None
        return snapshot

    def _records(self, prefix: str = "") -> list[Path]:
        """The most recently used first."""
        used_ns = {}
        for record in self._cache.glob(f"{prefix}*.json"):
            with suppress(FileNotFoundError):
                used_ns[record] = record.stat().st_mtime_ns
        return sorted(used_ns, key=used_ns.__getitem__, reverse=True)

    async def _trim(self) -> None:
        for record in self._records()[self._entries_max :]:
            if listed := _load(record, _Listed):
                await self._discard(listed.lot, record)

    async def _discard_in_a_lull(self, lot: str) -> None:
        """Removing one large tree would double the time of copying the next."""
        await self.lull.wait()
        await self._discard(lot)

    async def _discard(self, lot: str, evicted: Path | None = None) -> None:
        lease = self._leases / lot
        if (fd := try_lock(lease, shared=False)) is None:
            return
        try:
            if evicted:
                evicted.unlink(missing_ok=True)
            if _Listed(lot) not in (_load(record, _Listed) for record in self._records()):
                await finish(self._backend.remove(lot))
            lease.unlink()
        finally:
            os.close(fd)


def _load[T](record: Path, shape: type[T]) -> T | None:
    """None for a record that is gone or damaged: the entry is then built again."""
    try:
        return msgspec.json.decode(record.read_bytes(), type=shape)
    except FileNotFoundError, msgspec.DecodeError:
        return None


def _touch(record: Path) -> bool:
    try:
        os.utime(record)
    except FileNotFoundError:
        return False
    return True
