"""A child that leads a session of its own, and does not outlast the wait for it."""

import asyncio
import os
import signal
from asyncio.subprocess import Process
from contextlib import suppress

from machinist_events.tasks import finish


async def output_of(process: Process, stdin: bytes, timeout_s: float) -> tuple[bytes, bytes]:
    """Its two streams. A timeout or a cancellation ends its whole group."""
    try:
        async with asyncio.timeout(timeout_s):
            return await process.communicate(stdin)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await finish(process.wait())
        raise
