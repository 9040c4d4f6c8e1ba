"""Copies a cache entry's trees with no sandbox: nothing writes to them, and cp follows no link.

While a step runs, the next one's copy is made. It lies beside its seed, mounted nowhere, until one
process takes it by renaming it. What fails here is left to a chore, which says why.
"""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from machinist_config.locks import try_lock
from machinist_events.processes import output_of
from machinist_events.tasks import beside
from machinist_sandbox.backend import PATHS, Chore, Mounts, Slot
from machinist_sandbox.inside.checkout import copy_notes
from machinist_sandbox.inside.copying import TreeCopy
from machinist_sandbox.inside.exchange import erase
from machinist_sandbox.local.folders import FolderBackend

_TIMEOUT_S = 900
_SHARE_OF_FREE_MAX = 0.1  # a spare must never be why a command finds the disk full
_COPIES: dict[Chore, tuple[Slot, Slot]] = {
    ("copy",): ("seed-files", "files"),
    ("copy_home",): ("seed-home", "home"),
}


class Seeding:
    def __init__(self, folders: FolderBackend, mounts: Mounts) -> None:
        self._folders = folders
        self._mounts = mounts
        self._paths = {slot: folders.path(volume) for slot, volume in mounts.volumes.items()}
        self._done = asyncio.Queue[tuple[Slot, Slot]]()

    @asynccontextmanager
    async def looking_ahead(self) -> AsyncIterator[None]:
        """A spare needs its seed and our lot, so a block that ends well waits until it is made."""
        async with beside(self._make_spares()) as making:
            yield
            self._done.shutdown()
            await making

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        left = [each for each in chores if not (each in _COPIES and await self._fill(each))]
        for each in chores:
            if self._mounts.is_followed and each not in left:
                self._done.put_nowait(_COPIES[each])
        return left

    async def _fill(self, chore: Chore) -> bool:
        seed, own = (self._paths[slot] for slot in _COPIES[chore])
        as_links = self._mounts.may_link
        try:
            if as_links or not _moves(_spare_of(seed), own):
                await self._copy(seed, own, as_links=as_links)
            if chore == ("copy",):
                await self._folders.in_a_thread(self._copy_notes)
        except OSError:
            await self._folders.in_a_thread(erase, *own.iterdir())
            return False
        return True

    def _copy_notes(self) -> None:
        notes = self._paths["notes"]
        try:
            copy_notes(self._paths["history"], notes, PATHS["history"])
        finally:
            self._folders.hand_over(*notes.rglob("*"))

    async def _make_spares(self) -> None:
        with suppress(asyncio.QueueShutDown):
            while True:
                seed, own = await self._done.get()
                with suppress(OSError):
                    await self._make_spare(self._paths[seed], _spare_of(self._paths[own]))

    async def _make_spare(self, seed: Path, draft: Path) -> None:
        """The draft is part of our own lot, so a crash leaves nothing that passes for a spare."""
        if (turn := try_lock(seed.with_name(f"{seed.name}-lock"), shared=False)) is None:
            return
        try:
            if not _spare_of(seed).exists() and await _has_room_for(seed):
                await self._copy(seed, draft)
                self._folders.hand_over(draft)
                draft.rename(_spare_of(seed))
        except OSError:
            await self._folders.in_a_thread(erase, draft)
        finally:
            os.close(turn)

    async def _copy(self, source: Path, target: Path, *, as_links: bool = False) -> None:
        copy = await self._folders.in_a_thread(TreeCopy, source, target, as_links)
        await _run_in(source, copy.command, copy.listing)
        await self._folders.in_a_thread(copy.finish)


async def _has_room_for(tree: Path) -> bool:
    size_bytes = int((await _run_in(tree, ["du", "-sB1"])).split()[0])
    return size_bytes <= shutil.disk_usage(tree).free * _SHARE_OF_FREE_MAX


async def _run_in(tree: Path, command: Sequence[str], stdin: bytes = b"") -> bytes:
    """With none of our variables: a relative folder on PATH would run the repository's programs."""
    process = await asyncio.create_subprocess_exec(
        *("setpriv", "--pdeathsig", "KILL", *command),
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        cwd=tree,
        env={"PATH": os.defpath},
        start_new_session=True,
    )
    output, _ = await output_of(process, stdin, _TIMEOUT_S)
    if process.returncode:
        raise ChildProcessError(f"{command[0]} failed")
    return output


def _spare_of(tree: Path) -> Path:
    return tree.with_name(f"{tree.name}-spare")


def _moves(source: Path, target: Path) -> bool:
    try:
        source.rename(target)
    except FileNotFoundError:
        return False
    return True
