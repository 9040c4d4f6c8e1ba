"""Makes workspaces out of lots, the same on every backend.

    cache entry (base, after `setup`) ──copy──▶ writable workspace
          └──copy or link──▶ view (head) ──mount──▶ read-only workspaces

Files only ever move away from the cache entry, so nothing that an agent wrote can reach it.
"""

import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from machinist_config.sandbox import SandboxSettings
from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_gateway.gateway import Gateway
from machinist_gateway.permit import Permit
from machinist_sandbox import probes, services
from machinist_sandbox.backend import GATEWAY_PORT, Backend, Chore, Mounts, Runtime, Slot, Volume
from machinist_sandbox.chores import perform
from machinist_sandbox.contract import Command, Outcome, Platform, Setup, Source, Workspace
from machinist_sandbox.store import Snapshot, Store
from machinist_sandbox.supervision import Supervisor
from machinist_sandbox.views import Views
from machinist_sandbox.workspace import Checkout

_LAYOUT = 1  # part of every cache key: raise it when an entry's contents change shape
_GENERATIONS_MAX = 20  # then downloads and hosts that are no longer needed are shed
_CHECKOUT_WAIT_S = 1800


@dataclass(frozen=True)
class _Order:
    source: Source
    environment: Environment
    runtime: Runtime
    repeats_setup: bool
    wants_home: bool
    is_followed: bool


class LotSandbox:
    """A `contract.Sandbox` over any backend."""

    def __init__(
        self, settings: SandboxSettings, gateway: Gateway, backend: Backend, store: Store
    ) -> None:
        self.kind = backend.kind
        self._settings = settings
        self._gateway = gateway
        self._backend = backend
        self._store = store
        self._views = Views(store)
        self._platforms: dict[Runtime, Platform] = {}

    async def platform(self, environment: Environment) -> Platform:
        runtime = await self._runtime(environment)
        if runtime not in self._platforms:
            outcome = await self._probe(probes.PLATFORM, environment, runtime)
            self._platforms[runtime] = probes.platform(outcome, environment.image, runtime)
        return self._platforms[runtime]

    async def finds(self, environment: Environment, program: str) -> bool:
        runtime = await self._runtime(environment)
        return (await self._probe(probes.finding(program), environment, runtime)).exit_code == 0

    @asynccontextmanager
    async def workspace(
        self,
        source: Source,
        environment: Environment,
        *,
        setup: Setup,
        read_only: bool,
        is_followed: bool = False,
    ) -> AsyncIterator[Workspace]:
        if setup in ("none", "files"):
            is_shared = setup == "files" and self._backend.has_fixed_paths
            commands = environment.setup if is_shared else ()
            environment = replace(environment, setup=commands, services=frozendict())
        repeats_setup = setup == "head" and bool(environment.setup)
        wants_home = setup != "files" and bool(environment.setup)
        runtime = await self._runtime(environment)
        order = _Order(source, environment, runtime, repeats_setup, wants_home, is_followed)
        async with AsyncExitStack() as stack:
            with self._store.lull.hurry():
                checkout = await self._prepare(order, stack, read_only=read_only)
            checkout.is_read_only = read_only
            yield checkout

    async def close(self) -> None:
        await self._views.trim(0)
        # An engine that has gone must not hide how the work ended. The next open sweeps too.
        with suppress(FaultError):
            await self._store.sweep()

    async def _prepare(self, order: _Order, stack: AsyncExitStack, *, read_only: bool) -> Checkout:
        hold, source = stack.enter_async_context, order.source
        lot = await hold(self._store.lot())
        if not self._backend.has_fixed_paths:
            checkout = await hold(self._open(order, lot, {}))
            await checkout.build_base()
            await checkout.advance(repeat_setup=order.repeats_setup)
            return checkout
        entry = view = await hold(self._entry(order))
        if not read_only:
            return await hold(self._writer(order, entry, lot))
        if source.head != source.base:
            key = (entry.lot, source.head, order.repeats_setup, order.environment.allow_hosts)
            view = await hold(self._views.share(key, partial(self._view, order, entry)))
        return await hold(self._reader(order, entry, view, lot))

    async def _runtime(self, environment: Environment) -> Runtime:
        runtime = await self._backend.runtime(environment.image)
        services.check(environment.services, runtime, self.kind)
        for service in environment.services.values():
            if service.image:
                await self._backend.runtime(service.image)
        return runtime

    async def _probe(self, command: Command, environment: Environment, runtime: Runtime) -> Outcome:
        async with (
            self._store.lot() as lot,
            self._backend.site(Mounts(lot, _volumes(lot)), runtime) as site,
        ):
            supervisor = Supervisor(self._settings, self._gateway, site)
            return await supervisor.run(
                command, replace(environment, services=frozendict()), Permit()
            )

    def _entry(self, order: _Order) -> AbstractAsyncContextManager[Snapshot]:
        environment = order.environment
        inputs: list[object] = [_LAYOUT, order.source.repository]
        if environment.setup:
            mirrors = self._gateway.sandbox_env(f"http://127.0.0.1:{GATEWAY_PORT}")
            inputs += [order.runtime.fingerprint, environment.setup, environment.env, mirrors]
        lineage = hashlib.sha256(msgspec.json.encode(inputs, order="sorted")).hexdigest()[:32]
        wait_s = _CHECKOUT_WAIT_S + self._settings.setup_timeout * len(environment.setup)
        return self._store.entry(lineage, order.source.base, partial(self._build, order), wait_s)

    async def _build(self, order: _Order, lot: str, earlier: Snapshot | None) -> Snapshot:
        if earlier is None or earlier.generation >= _GENERATIONS_MAX:
            async with self._open(order, lot, {}) as checkout:
                await checkout.build_base()
                return await _snapshot(lot, checkout)
        async with self._open(order, lot, {"seed-home": Volume(earlier.lot, "home")}) as checkout:
            # With the downloads at hand, `setup` may not call on the hosts that they came from.
            checkout.hosts = earlier.hosts
            await checkout.build_base(("copy_downloads",))
            return replace(await _snapshot(lot, checkout), generation=earlier.generation + 1)

    async def _view(self, order: _Order, entry: Snapshot, lot: str) -> Snapshot:
        async with self._writer(order, entry, lot, is_idle=not order.repeats_setup) as checkout:
            return await _snapshot(lot, checkout)

    @asynccontextmanager
    async def _writer(
        self, order: _Order, entry: Snapshot, lot: str, *, is_idle: bool = False
    ) -> AsyncIterator[Checkout]:
        """One that `is_idle` will run no command, so it needs neither a home nor its own files."""
        borrowed: dict[Slot, Volume] = {
            "history": Volume(entry.lot, "notes"),
            "seed-files": Volume(entry.lot, "files"),
        }
        chores: list[Chore] = [("copy",)]
        if order.wants_home and not is_idle:
            borrowed["seed-home"] = Volume(entry.lot, "home")
            chores.append(("copy_home",))
        async with self._open(order, lot, borrowed, may_link=is_idle) as checkout:
            checkout.inherit(entry)
            chores = await checkout.site.shortcut(*chores)
            await checkout.advance(*chores, repeat_setup=order.repeats_setup)
            yield checkout

    @asynccontextmanager
    async def _reader(
        self, order: _Order, entry: Snapshot, view: Snapshot, lot: str
    ) -> AsyncIterator[Checkout]:
        borrowed: dict[Slot, Volume] = {
            "history": Volume(entry.lot, "notes"),
            "notes": Volume(view.lot, "notes"),
            "files": Volume(view.lot, "files"),
        }
        if order.wants_home:
            borrowed["seed-home"] = Volume((view if order.repeats_setup else entry).lot, "home")
        async with self._open(order, lot, borrowed) as checkout:
            checkout.inherit(view)
            if order.wants_home:
                await perform(checkout.site, *await checkout.site.shortcut(("copy_home",)))
            yield checkout

    @asynccontextmanager
    async def _open(
        self, order: _Order, lot: str, borrowed: Mapping[Slot, Volume], *, may_link: bool = False
    ) -> AsyncIterator[Checkout]:
        mounts = Mounts(lot, _volumes(lot) | dict(borrowed), may_link, order.is_followed)
        async with self._backend.site(mounts, order.runtime) as site:
            supervisor = Supervisor(self._settings, self._gateway, site)
            yield Checkout(supervisor, order.source, order.environment, order.runtime)


def _volumes(lot: str) -> dict[Slot, Volume]:
    own: dict[Slot, Volume] = {
        slot: Volume(lot, slot) for slot in ("files", "home", "exchange", "notes")
    }
    return {**own, "history": own["notes"]}


async def _snapshot(lot: str, checkout: Checkout) -> Snapshot:
    await checkout.site.keep()
    return Snapshot(lot=lot, setup=tuple(checkout.setup), hosts=checkout.hosts)
