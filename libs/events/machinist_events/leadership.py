"""Work that spans issues has one active holder, under a key-value lease. The others stand by."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from nats.js.kv import KeyValue

from machinist_events.bus import Bus
from machinist_events.outages import OUTAGES
from machinist_events.storage import LEASE_S, LEASES

_RENEW_EVERY_S = 1.5
_STAND_BY_S = 0.5


async def lead(bus: Bus, duty: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Do the work for as long as we hold the lease, and stand by whenever we do not."""
    while True:
        with suppress(*OUTAGES):  # which include finding that another holds it
            leases = await bus.client.jetstream().key_value(LEASES)
            await _hold(leases, duty, await leases.create(duty, b""), work)
        await asyncio.sleep(_STAND_BY_S)


async def _hold(
    leases: KeyValue, duty: str, revision: int, work: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    try:
        async with asyncio.TaskGroup() as tasks:
            working = tasks.create_task(work())
            with suppress(*OUTAGES):
                while True:
                    await asyncio.sleep(_RENEW_EVERY_S)
                    async with asyncio.timeout(LEASE_S / 2):  # stop before a standby can start
                        revision = await leases.update(duty, b"", last=revision)
            working.cancel()
    finally:
        with suppress(*OUTAGES):
            await asyncio.wait_for(leases.delete(duty, last=revision), 1)
