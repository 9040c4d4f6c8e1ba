"""File locks with bounded waits. The kernel releases them, so no crash leaves a stale one."""

import fcntl
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

POLL_S = 0.002


class Lock:
    """One open file. It keeps its meaning when the folder is moved, or deleted and made again."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def take(self) -> bool:
        return self._try(fcntl.LOCK_EX)

    def share(self) -> bool:
        return self._try(fcntl.LOCK_SH)

    def release(self) -> None:
        fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def is_free(self) -> bool:
        free = self.take()
        self.release()
        return free

    def is_unowned(self) -> bool:
        """Whether nobody has it alone. Unlike with `is_free`, one look never misleads another."""
        unowned = self.share()
        self.release()
        return unowned

    def is_at(self, path: Path) -> bool:
        return path.exists() and os.path.samestat(os.fstat(self.descriptor), path.stat())

    def is_shared_by_others(self) -> bool:
        """Gives up our own hold in order to look."""
        return not self.is_free() and self.is_unowned()

    def _try(self, mode: int) -> bool:
        try:
            fcntl.flock(self.descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def wait_until(condition: Callable[[], object], *, timeout_s: float) -> bool:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_S)
    return True
