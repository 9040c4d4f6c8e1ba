"""Pods share no disk, so a volume that others will mount waits here as an archive.

Trusted code in a pod packs it and unpacks it. This process never looks inside.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from machinist_events.faults import FaultError
from machinist_sandbox.backend import CODE, PATHS, Volume, inside
from machinist_sandbox.kubernetes.pod import Pod, ignore
from machinist_sandbox.steward import PYTHON

_ARCHIVE = inside(PYTHON, CODE, "archive")


class Archives:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def volumes(self) -> set[Volume]:
        names = (path.name.partition("-") for path in self._folder.iterdir())
        return {Volume(lot, slot) for lot, _, name in names for slot in PATHS if slot == name}

    def remove(self, lot: str) -> None:
        for path in self._folder.glob(f"{lot}-*"):
            path.unlink(missing_ok=True)

    async def save(self, pod: Pod, folder: str, volume: Volume) -> None:
        problems: list[str] = []
        with _disk_faults(), self._path(volume).open("wb") as file:

            def write(data: bytes) -> None:
                try:
                    if file.tell() > pod.settings.disk_mb << 20:
                        raise OSError("it is larger than sandbox.kubernetes.disk_mb")
                    file.write(data)
                except OSError as error:
                    problems[:] = [str(error)]

            await pod.call("pack its files", [*_ARCHIVE, "pack", folder], None, write)
            if problems:
                raise OSError(*problems)

    async def restore(self, pod: Pod, folder: str, volume: Volume) -> None:
        with _disk_faults(), self._path(volume).open("rb") as file:
            await pod.call("unpack its files", [*_ARCHIVE, "unpack", folder], file, ignore)

    def _path(self, volume: Volume) -> Path:
        return self._folder / f"{volume.lot}-{volume.slot}"


@contextmanager
def _disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FaultError(
            f"A checkout could not be kept between pods: {error}",
            "Check that the disk of Machinist's home has room, or lower sandbox.cache_entries.",
            kind="transient",
        ) from error
