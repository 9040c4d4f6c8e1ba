"""The files that read-only workspaces of one commit share.

They hold an agent's work, so they belong to this process and never enter the setup cache.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from machinist_sandbox.store import Snapshot, Store

# The challenger and the scribe come after the last reviewer has left.
_IDLE_MAX = 4


@dataclass
class _View:
    snapshot: Snapshot | None = None
    users: int = 0
    building: asyncio.Lock = field(default_factory=asyncio.Lock)
    held: AsyncExitStack = field(default_factory=AsyncExitStack)


class Views:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._views: dict[Hashable, _View] = {}  # the most recently used last

    @asynccontextmanager
    async def share(
        self, key: Hashable, build: Callable[[str], Awaitable[Snapshot]]
    ) -> AsyncIterator[Snapshot]:
        view = self._views[key] = self._views.pop(key, _View())
        view.users += 1
        try:
            async with view.building, AsyncExitStack() as attempt:
                if view.snapshot is None:
                    view.snapshot = await build(
                        await attempt.enter_async_context(self._store.lot())
                    )
                    view.held = attempt.pop_all()
            yield view.snapshot
        finally:
            view.users -= 1
            if not view.users and (view.snapshot is None or view.snapshot.has_failed):
                await self._views.pop(key).held.aclose()
            await self.trim(_IDLE_MAX)

    async def trim(self, idle_max: int) -> None:
        idle = [key for key, view in reversed(self._views.items()) if not view.users]
        for view in [self._views.pop(key) for key in idle[idle_max:]]:
            await view.held.aclose()
