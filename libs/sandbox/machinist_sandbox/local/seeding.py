"""Copies a cache entry's trees with no sandbox: nothing writes to them, and cp follows no link.

While a step runs, the next one's copy is made. It lies beside its seed, mounted nowhere, until one
process takes it by renaming it. What fails here is left to a chore, which says why.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

from machinist_sandbox.backend import PATHS, Chore, Mounts, Slot
from machinist_sandbox.inside.checkout import copy_notes
from machinist_sandbox.inside.copying import copy_tree
from machinist_sandbox.inside.exchange import erase
from machinist_sandbox.local.folders import FolderBackend

_COPIES: dict[Chore, tuple[Slot, Slot]] = {
    ("copy",): ("seed-files", "files"),
    ("copy_home",): ("seed-home", "home"),
}


class Seeding:
    def __init__(self, folders: FolderBackend, mounts: Mounts) -> None:
        self._folders = folders
        self._mounts = mounts
        self._paths = {slot: folders.path(volume) for slot, volume in mounts.volumes.items()}
        self._ahead: list[asyncio.Task[None]] = []

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        left = [each for each in chores if not (each in _COPIES and await self._copy(each))]
        for seed, own in (_COPIES[each] for each in chores if each not in left):
            if self._mounts.is_followed:
                work = self._folders.in_a_thread(self._make_spare, seed, own)
                self._ahead.append(asyncio.create_task(work))
        return left

    async def settle(self) -> None:
        """A spare needs its seed and our lot, so both are held until it is made."""
        await asyncio.gather(*self._ahead)

    async def _copy(self, chore: Chore) -> bool:
        seed, own = _COPIES[chore]
        try:
            await self._folders.in_a_thread(self._fill, seed, own)
        except OSError:
            await self._folders.in_a_thread(erase, *self._paths[own].iterdir())
            return False
        return True

    def _fill(self, seed: Slot, own: Slot) -> None:
        paths, as_links = self._paths, self._mounts.may_link
        if as_links or not _moves(_spare_of(paths[seed]), paths[own]):
            copy_tree(paths[seed], paths[own], as_links=as_links)
        if own == "files":
            try:
                copy_notes(paths["history"], paths["notes"], PATHS["history"])
            finally:
                self._folders.hand_over(*paths["notes"].rglob("*"))

    def _make_spare(self, seed: Slot, own: Slot) -> None:
        """Until it is whole, it is part of our own lot, and goes with that."""
        draft, spare = _spare_of(self._paths[own]), _spare_of(self._paths[seed])
        if not spare.exists():
            with suppress(OSError):
                copy_tree(self._paths[seed], draft)
                self._folders.hand_over(draft)
                draft.rename(spare)


def _spare_of(tree: Path) -> Path:
    return tree.with_name(f"{tree.name}-spare")


def _moves(source: Path, target: Path) -> bool:
    try:
        source.rename(target)
    except FileNotFoundError:
        return False
    return True
