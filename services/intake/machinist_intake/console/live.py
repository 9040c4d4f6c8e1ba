"""Server-sent events. They say that a page is stale, and the page fetches itself again."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

import msgspec

from machinist_events.bus import Activity, Bus
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.outages import OUTAGES
from machinist_screening.text import one_line

type Version = Callable[[], Awaitable[int]]

_BEAT_S = 0.25  # the most often that a page is told
_LOOK_EVERY_S = 5  # hints can be lost, and proxies hang up on a silent stream
_LIFETIME_S = 600  # the browser then connects again, and its session is checked again


async def stream(
    bus: Bus, only: IssueRef | None, version: Version, stopping: asyncio.Event
) -> AsyncIterator[bytes]:
    doings: dict[str, str] = {}
    look_at = 0.0

    def hear(issue: IssueRef, activity: Activity) -> None:
        nonlocal look_at
        if activity.step is None and only in (None, issue):
            look_at = 0
        elif activity.step and only == issue:
            doings[activity.step] = one_line(activity.text)

    yield b"retry: 1000\n\n"
    end_at = time.monotonic() + _LIFETIME_S
    with suppress(FaultError, *OUTAGES):  # the page shows that it is cut off, and keeps trying
        async with bus.listening(hear):
            while not stopping.is_set() and (now := time.monotonic()) < end_at:
                if now >= look_at:
                    look_at = now + _LOOK_EVERY_S
                    yield _event("version", await version())
                while doings:
                    yield _event("activity", doings.popitem())
                await asyncio.sleep(_BEAT_S)


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data))
