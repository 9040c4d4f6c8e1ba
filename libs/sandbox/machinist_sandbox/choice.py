"""Opens the configured sandbox, or the best that works. Never the host unless it is configured."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from machinist_config.sandbox import SandboxKind, SandboxSettings
from machinist_events.faults import FaultError
from machinist_events.tasks import finish
from machinist_gateway.gateway import Gateway
from machinist_sandbox.backend import Backend
from machinist_sandbox.contract import Sandbox
from machinist_sandbox.local.bubblewrap import Bubblewrap
from machinist_sandbox.local.host import Host
from machinist_sandbox.sandbox import LotSandbox
from machinist_sandbox.store import Store
lazy from machinist_sandbox.docker.backend import open_docker
lazy from machinist_sandbox.kubernetes.backend import open_kubernetes


@asynccontextmanager
async def open_sandbox(
    settings: SandboxSettings, home: Path, gateway: Gateway
) -> AsyncIterator[Sandbox]:
    root = _private_folder(home)
    async with AsyncExitStack() as stack:
        backend = await _choose(settings, root, stack)
        store = Store(root / backend.kind, backend, settings.cache_entries)
        await store.sweep()
        sandbox = LotSandbox(settings, gateway, backend, store)
        try:
            yield sandbox
        finally:
            await finish(sandbox.close())


def _private_folder(home: Path) -> Path:
    root = home.resolve() / "sandboxes"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root


async def _choose(settings: SandboxSettings, root: Path, stack: AsyncExitStack) -> Backend:
    if settings.kind:
        return await _open(settings.kind, settings, root, stack)
    causes = []
    for kind in ("docker", "bubblewrap"):
        try:
            return await _open(kind, settings, root, stack)
        except FaultError as error:
            causes.append(error.fault.cause.rstrip("."))
    raise FaultError(
        f"No sandbox works on this machine: {'; '.join(causes)}.",
        "Start Docker, or on Linux install bubblewrap 0.8 or later and allow it user namespaces.",
    )


async def _open(
    kind: SandboxKind, settings: SandboxSettings, root: Path, stack: AsyncExitStack
) -> Backend:
    match kind:
        case "docker":
            return await stack.enter_async_context(open_docker(settings, root / kind))
        case "bubblewrap":
            bubblewrap = await asyncio.to_thread(Bubblewrap, settings, root.parent, root / kind)
            stack.callback(bubblewrap.networks.close)
            await bubblewrap.probe()
            return bubblewrap
        case "host":
            return await asyncio.to_thread(Host, root.parent, root / kind)
        case "kubernetes":
            return await stack.enter_async_context(open_kubernetes(settings, root / kind))
