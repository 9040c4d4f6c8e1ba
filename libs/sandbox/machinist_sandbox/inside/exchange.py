"""The folder through which a command gets files and leaves its answer.

The command can put anything there, so no link is followed and nothing is waited on.
"""

import os
import stat
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from itertools import batched
from pathlib import Path

_ARGUMENTS_MAX = 32


class IrregularFileError(Exception):
    """A link, a pipe, a folder or an unreadable file is where a plain file should be."""


def stage(folder: Path, files: Mapping[str, bytes]) -> None:
    """Leave exactly these files in the folder. No command may be running."""
    folder.chmod(0o755)
    erase(*folder.iterdir())
    for name, content in files.items():
        with _entry(folder, name).open("xb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(content)


def read(folder: Path, name: str, size_max: int) -> bytes | None:
    """The last `size_max` bytes of a file, or None if there is none."""
    try:
        fd = os.open(_entry(folder, name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise IrregularFileError(name) from error
    try:
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            raise IrregularFileError(name)
        return os.pread(fd, min(status.st_size, size_max), max(status.st_size - size_max, 0))
    finally:
        os.close(fd)


def erase(*paths: Path) -> None:
    """Remove files or trees of any depth, also those that their owner made read-only."""
    trees = [path for path in paths if not _vanishes(path)]
    for some in batched(trees, _ARGUMENTS_MAX, strict=False):
        _quietly("rm", "-rf", *some)
    for tree in filter(Path.exists, trees):
        # Folders first, and files only if that fails: a file may be linked into another tree.
        folders = ("find", tree, "-type", "d", "-exec", "chmod", "u+rwx", "{}", "+")
        for unlock in (folders, ("chmod", "-R", "u+rwX", tree)):
            _quietly(*unlock)
            _quietly("rm", "-rf", tree)
        if tree.exists():
            raise OSError(f"{tree} could not be removed")


def _vanishes(path: Path) -> bool:
    """Remove what needs no process: anything but a folder with something in it."""
    if path.is_dir(follow_symlinks=False):
        with suppress(OSError):
            path.rmdir()
        return not path.exists()
    path.unlink(missing_ok=True)
    return True


def _quietly(*argv: str | Path) -> None:
    subprocess.run(argv, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)


def _entry(folder: Path, name: str) -> Path:
    if "/" in name or name in ("", ".", ".."):
        raise ValueError(f"{name!r} is not a file name")
    return folder / name
