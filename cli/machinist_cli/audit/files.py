"""A file that a command is given, where `-` is a standard stream."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from machinist_events.faults import FaultError


def to_read(name: str, remedy: str) -> IO[bytes]:
    try:
        return sys.stdin.buffer if name == "-" else Path(name).open("rb")
    except OSError as error:
        raise FaultError(f"Cannot read {name}: {error.strerror}", remedy) from error


@contextmanager
def to_create(name: str) -> Iterator[IO[bytes]]:
    """It appears whole or not at all, and only its owner can read it."""
    if name == "-":
        yield sys.stdout.buffer
        return
    path = Path(name)
    if path.exists() or not path.parent.is_dir():
        cause = "exists already" if path.exists() else "is in no folder that exists"
        raise FaultError(f"{path} {cause}", "Name a new file.")
    with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as draft:
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).rename(path)
