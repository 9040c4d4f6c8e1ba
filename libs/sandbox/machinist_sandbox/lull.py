"""Lets work that nobody waits for give way to work that somebody does."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

QUIET_S = 0.5  # one step's end and the next one's start are closer than this
_PATIENCE_S = 30  # a busy server may never have a lull
_LOOK_EVERY_S = 0.05


class Lull:
    def __init__(self) -> None:
        self._hurried = 0
        self._calm_at = -math.inf
        self._is_waived = False

    @contextmanager
    def hurry(self) -> Iterator[None]:
        self._hurried += 1
        try:
            yield
        finally:
            self._hurried -= 1
            self._calm_at = time.monotonic() + QUIET_S

    @contextmanager
    def waived(self) -> Iterator[None]:
        """Nothing waits during this block."""
        self._is_waived = True
        try:
            yield
        finally:
            self._is_waived = False

    async def wait(self) -> None:
        began_at = time.monotonic()
        while not self._is_waived and (now := time.monotonic()) < began_at + _PATIENCE_S:
            if not self._hurried and now >= max(self._calm_at, began_at + QUIET_S):
                return
            await asyncio.sleep(_LOOK_EVERY_S)
