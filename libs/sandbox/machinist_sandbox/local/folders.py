"""Volumes as folders of this machine, under one that only we can enter."""

import asyncio
import os
import stat
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from machinist_events.tasks import finish
from machinist_sandbox.backend import PATHS, Mounts, Volume
from machinist_sandbox.contract import Program
from machinist_sandbox.inside import exchange

_THREADS_MAX = 32


class FolderBackend:
    def __init__(self, folder: Path, owner: int | None) -> None:
        self._root = folder / "lots"
        self.owner = owner
        # Its own, because large trees would hold up all that shares the default few.
        self._threads = ThreadPoolExecutor(_THREADS_MAX)
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, volume: Volume) -> Path:
        return self._root / f"{volume.lot}-{volume.slot}"

    def create(self, mounts: Mounts) -> None:
        for volume in set(mounts.volumes.values()):
            if volume.lot == mounts.lot:
                self.path(volume).mkdir()
                self.hand_over(self.path(volume))

    def hand_over(self, *paths: Path) -> None:
        for path in paths:
            if self.owner is not None:
                os.lchown(path, self.owner, self.owner)

    async def in_a_thread[*A, T](self, work: Callable[[*A], T], *arguments: *A) -> T:
        loop = asyncio.get_running_loop()
        return await finish(loop.run_in_executor(self._threads, work, *arguments))

    def lend(self, program: Program, lot: str) -> Path:
        """The program, or a copy if root's own is closed to the user that commands run as."""
        real = program.path.resolve()
        if self.owner is None or all(map(_is_public, [real, *real.rglob("*")])):
            return real
        copy = self._root / f"{lot}-program-{program.name}"
        exchange.erase(copy)
        real.copy(copy, follow_symlinks=False, preserve_metadata=True)
        self.hand_over(copy, *copy.rglob("*"))
        return copy

    async def volumes(self) -> set[Volume]:
        names = (path.name.partition("-") for path in self._root.iterdir())
        return {Volume(lot, slot) for lot, _, name in names for slot in PATHS if slot == name}

    async def remove(self, lot: str) -> None:
        with suppress(OSError):
            await self.in_a_thread(exchange.erase, *self._root.glob(f"{lot}-*"))


class FolderSite:
    def __init__(self, exchange_folder: Path) -> None:
        self._exchange = exchange_folder

    async def keep(self) -> None:
        """Folders outlast their processes."""

    async def stage(self, files: Mapping[str, bytes]) -> None:
        await finish(asyncio.to_thread(self._stage, files))

    async def read(self, name: str, size_max: int) -> bytes | None:
        return exchange.read(self._exchange, name, size_max)

    def _stage(self, files: Mapping[str, bytes]) -> None:
        exchange.stage(self._exchange, files)
        owner = self._exchange.stat().st_uid
        for name in files:
            os.chown(self._exchange / name, owner, -1)


def _is_public(path: Path) -> bool:
    mode = path.lstat().st_mode
    return bool(mode & stat.S_IROTH and (mode & stat.S_IXOTH or not mode & stat.S_IXUSR))
