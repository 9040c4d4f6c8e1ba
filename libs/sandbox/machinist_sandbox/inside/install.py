"""Unpacks a program into its volume, once, whoever else tries and wherever they die."""

import fcntl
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
