"""Volumes as folders of this machine, under one that only we can enter."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from machinist_sandbox.backend import PATHS, Mounts, Volume
from machinist_sandbox.inside import exchange
from machinist_sandbox.tasks import finish


class FolderBackend:
    def __init__(self, folder: Path, owner: int | None) -> None:
        self._root = folder / "lots"
        self._owner = owner
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, volume: Volume) -> Path:
        return self._root / f"{volume.lot}-{volume.slot}"

    def create(self, mounts: Mounts) -> None:
        for volume in set(mounts.volumes.values()):
            if volume.lot == mounts.lot:
                self.path(volume).mkdir()
                if self._owner is not None:
                    os.chown(self.path(volume), self._owner, self._owner)

    async def volumes(self) -> set[Volume]:
        names = (path.name.partition("-") for path in self._root.iterdir())
        return {Volume(lot, slot) for lot, _, name in names for slot in PATHS if slot == name}

    async def remove(self, lot: str) -> None:
        with suppress(OSError):
            await asyncio.to_thread(exchange.erase, *self._root.glob(f"{lot}-*"))


class FolderSite:
    def __init__(self, exchange_folder: Path) -> None:
        self._exchange = exchange_folder

    async def stage(self, files: Mapping[str, bytes]) -> None:
        await finish(asyncio.to_thread(self._stage, files))

    async def read(self, name: str, size_max: int) -> bytes | None:
        return exchange.read(self._exchange, name, size_max)

    def _stage(self, files: Mapping[str, bytes]) -> None:
        exchange.stage(self._exchange, files)
        owner = self._exchange.stat().st_uid
        for name in files:
            os.chown(self._exchange / name, owner, -1)
