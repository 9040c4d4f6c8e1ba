"""One allowance of requests for all polling, however many repositories and issues there are."""

import asyncio
import time

# GitHub allows 900 a minute to one endpoint, and a 304 costs none of the hourly quota.
_REQUESTS_PER_S = 5
_BURST = 20


class Budget:
    def __init__(self) -> None:
        self._paid_until = 0.0

    async def take(self) -> None:
        """Wait for a turn. Turns are given in the order in which they were asked for."""
        now = time.monotonic()
        self._paid_until = max(self._paid_until, now) + 1 / _REQUESTS_PER_S
        await asyncio.sleep(self._paid_until - now - _BURST / _REQUESTS_PER_S)
