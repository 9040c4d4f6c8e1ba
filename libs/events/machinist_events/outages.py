"""What NATS raises when it cannot be reached, and tidying up that must not depend on it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import nats.errors

OUTAGES = (nats.errors.Error, TimeoutError)


class Subscription(Protocol):
    async def unsubscribe(self) -> None: ...


@asynccontextmanager
async def leaving(subscription: Subscription) -> AsyncIterator[None]:
    """Or NATS would go on delivering to a listener that has stopped."""
    try:
        yield
    finally:
        with suppress(*OUTAGES):
            await subscription.unsubscribe()
