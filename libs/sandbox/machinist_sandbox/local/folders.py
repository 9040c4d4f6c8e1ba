"""Volumes as folders of this machine, under one that only we can enter."""

import asyncio
import os
import stat
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from machinist_events.tasks import finish
from machinist_sandbox.backend import PATHS, Chore, Mounts, Slot, Volume
from machinist_sandbox.contract import Program
from machinist_sandbox.inside import exchange
from machinist_sandbox.inside.checkout import copy_notes
from machinist_sandbox.inside.copying import copy_tree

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
                if self.owner is not None:
                    os.chown(self.path(volume), self.owner, self.owner)

    async def copy(self, chore: Chore, mounts: Mounts) -> bool:
        """Do a chore that only copies what nothing writes to any more. `cp -a` follows no link.

        If that fails, as where there are no hard links, it is left to a sandbox and its report.
        """
        paths = {slot: self.path(volume) for slot, volume in mounts.volumes.items()}
        match chore:
            case ("copy",):
                target, work = paths["files"], partial(self._copy_files, paths, mounts.may_link)
            case ("copy_home",):
                target, work = paths["home"], partial(copy_tree, paths["seed-home"], paths["home"])
            case _:
                return False
        try:
            await self._in_a_thread(work)
        except OSError:
            await self._in_a_thread(partial(exchange.erase, *target.iterdir()))
            return False
        return True

    def _copy_files(self, paths: Mapping[Slot, Path], as_links: bool) -> None:
        copy_tree(paths["seed-files"], paths["files"], as_links=as_links)
        try:
            copy_notes(paths["history"], paths["notes"], PATHS["history"])
        finally:
            self._hand_over(paths["notes"])

    def _hand_over(self, top: Path) -> None:
        if self.owner is not None:
            for path in [top, *top.rglob("*")]:
                os.lchown(path, self.owner, self.owner)

    async def _in_a_thread(self, work: Callable[[], None]) -> None:
        await finish(asyncio.get_running_loop().run_in_executor(self._threads, work))

    def lend(self, program: Program, lot: str) -> Path:
        """The program, or a copy if root's own is closed to the user that commands run as."""
        real = program.path.resolve()
        if self.owner is None or all(map(_is_public, [real, *real.rglob("*")])):
            return real
        copy = self._root / f"{lot}-program-{program.name}"
        exchange.erase(copy)
        real.copy(copy, follow_symlinks=False, preserve_metadata=True)
        self._hand_over(copy)
        return copy

    async def volumes(self) -> set[Volume]:
        names = (path.name.partition("-") for path in self._root.iterdir())
        return {Volume(lot, slot) for lot, _, name in names for slot in PATHS if slot == name}

    async def remove(self, lot: str) -> None:
        with suppress(OSError):
            await self._in_a_thread(partial(exchange.erase, *self._root.glob(f"{lot}-*")))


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
