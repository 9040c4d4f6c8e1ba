"""Lets work that nobody waits for give way to work that somebody does."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

QUIET_S = 5  # by then a step that has begun is waiting for its agent or its tests
_PATIENCE_S = 30  # a busy server may never have a lull
_LOOK_EVERY_S = 0.05


@dataclass
class Lull:
    quiet_s: float = QUIET_S
    patience_s: float = _PATIENCE_S
    _hurried: int = 0
    _hurried_until: float = -math.inf
    _is_waived: bool = False

    @contextmanager
    def hurry(self) -> Iterator[None]:
        self._hurried += 1
        try:
            yield
        finally:
            self._hurried -= 1
            self._hurried_until = time.monotonic()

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
        while not self._is_waived and (now := time.monotonic()) < began_at + self.patience_s:
            if not self._hurried and now >= max(self._hurried_until, began_at) + self.quiet_s:
                return
            await asyncio.sleep(_LOOK_EVERY_S)
