"""Unpacks a program into its volume, once, whoever else tries and wherever they die."""

import fcntl
import hashlib
import os
import sys
import tarfile
from pathlib import Path

from machinist_sandbox.inside.exchange import erase

COMPLETE = ".complete"  # the archive's last member, so a cut archive never has it


def main() -> None:
    folder = Path(sys.argv[1])
    sys.stdin.buffer.read(1)  # as in `chores.main`
    fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    if (folder / COMPLETE).exists():
        return
    erase(*folder.iterdir())
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|", bufsize=64 * 1024) as archive:
        archive.extractall(folder, filter="tar")
    if not (folder / COMPLETE).exists():
        sys.exit("the archive ended early")


def members(path: Path) -> dict[str, Path]:
    """A program's files, by their names in its archive."""
    real = path.resolve(strict=True)
    return {str(path.name / p.relative_to(real)): p for p in [real, *sorted(real.rglob("*"))]}


def digest(program: Path) -> str:
    total = hashlib.sha256()
    for name, path in members(program).items():
        content = path.readlink() if path.is_symlink() else None
        total.update(repr((name, path.lstat().st_mode, content)).encode())
        if path.is_file(follow_symlinks=False):
            with path.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:32]
