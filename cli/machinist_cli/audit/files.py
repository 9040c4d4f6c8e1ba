"""Files that a command reads or makes. `-` is a standard stream, and none is ever half made."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    """Only its owner can read it."""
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


def to_fill(name: str) -> Path:
    try:
        (folder := Path(name)).mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise FaultError(
            f"Cannot make the folder {name}: {error.strerror}", "Name another."
        ) from error
    return folder


def create_secret(file: Path, secret: bytes) -> None:
    """Of several processes that start together, the first one's stays."""
    with tempfile.NamedTemporaryFile(dir=file.parent) as draft:
        draft.write(secret)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            file.hardlink_to(draft.name)
