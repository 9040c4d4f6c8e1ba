"""Programs of this machine, made ready for a sandbox that shares no path with it."""

import asyncio
import hashlib
import tarfile
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO

from machinist_events.faults import FaultError
from machinist_events.tasks import finish
from machinist_sandbox.contract import Program
from machinist_sandbox.inside.install import COMPLETE, digest, members


class Parcels:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    async def digest(self, program: Program) -> str:
        """Of the content, which is read again only when some file's status has changed."""
        try:
            return await asyncio.to_thread(self._digest, program)
        except OSError as error:
            cause = f"The program {program.name} cannot be read: {error}."
            raise FaultError(cause, "Install it again.") from error

    @asynccontextmanager
    async def packed(self, program: Program) -> AsyncIterator[IO[bytes]]:
        """The input of `inside.install`."""
        with tempfile.TemporaryFile(dir=self._folder) as archive:
            await finish(asyncio.to_thread(_pack, program.path, archive))
            yield archive

    def _digest(self, program: Program) -> str:
        statuses = [(path, path.lstat()) for path in members(program.path).values()]
        signature = [(str(path), s.st_ino, s.st_size, s.st_ctime_ns) for path, s in statuses]
        memo = self._folder / hashlib.sha256(repr((program, signature)).encode()).hexdigest()
        if not memo.is_symlink():
            with suppress(FileExistsError):
                memo.symlink_to(digest(program.path))  # a link appears whole or not at all
        return str(memo.readlink())


def _pack(path: Path, file: IO[bytes]) -> None:
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, member in members(path).items():
            archive.add(member, name, recursive=False)
        archive.addfile(tarfile.TarInfo(COMPLETE))
    file.seek(0)
