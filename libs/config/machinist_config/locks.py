"""File locks between the processes of one home. The kernel frees a dead holder's."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from machinist_events.faults import FaultError

_POLL_S = 0.05


def try_lock(path: Path, *, shared: bool) -> int | None:
    """A descriptor that holds the lock until it is closed. A sole holder may unlink the file."""
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        pass
    else:
        if os.fstat(fd).st_nlink:
            return fd
    os.close(fd)
    return None


@asynccontextmanager
async def locked(path: Path, *, shared: bool, wait_s: float) -> AsyncIterator[None]:
    for _ in range(int(wait_s / _POLL_S) + 1):
        if (fd := try_lock(path, shared=shared)) is not None:
            break
        await asyncio.sleep(_POLL_S)
    else:
        raise FaultError(
            f"Another step has held {path} for {wait_s:.0f} s.",
            "Let it end or stop it, and try again.",
            kind="transient",
        )
    try:
        yield
    finally:
        if not shared:
            path.unlink(missing_ok=True)
        os.close(fd)
