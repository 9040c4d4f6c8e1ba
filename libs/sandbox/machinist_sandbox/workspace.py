"""One checkout and the commands in it, the same on every backend."""

import asyncio
import io
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_events.tasks import beside
from machinist_gateway.permit import Permit
from machinist_sandbox.backend import Chore, Runtime
from machinist_sandbox.chores import deliver, perform
from machinist_sandbox.contract import Collect, Command, Outcome, Program, SetupRun, Source
from machinist_sandbox.store import Snapshot
from machinist_sandbox.supervision import Supervisor


class Checkout:
    """A `contract.Workspace`, and the steps that make one."""

    def __init__(
        self, supervisor: Supervisor, source: Source, environment: Environment, runtime: Runtime
    ) -> None:
        self.exchange = supervisor.site.paths["exchange"]
        self.gateway_url = supervisor.site.gateway_url
        self.image = runtime.image
        self.setup: Sequence[SetupRun] = ()
        self.hosts = frozenset[str]()
        self.altered = frozenset[str]()
        self.is_read_only = False
        self._supervisor = supervisor
        self.site = supervisor.site
        self._source = source
        self._environment = environment
        self._turn = asyncio.Lock()

    def locate(self, program: Program) -> str:
        return self.site.locate(program)

    async def run(self, command: Command) -> Outcome:
        permit = Permit(hosts=self._allowed_hosts(), model=command.model)
        async with self._turn:
            return await self._supervisor.run(command, self._environment, permit)

    async def revert(self, paths: Sequence[str]) -> None:
        self._require_writable()
        async with self._turn:
            await perform(self.site, ("revert",), stdin=[io.BytesIO(json.dumps(paths).encode())])

    async def switch(self, commit: str) -> None:
        self._require_writable()
        async with self._turn:
            known = [self._source.base, self._source.head]
            await deliver(self.site, self._source.git_dir, commit, known, ("switch", commit))

    async def collect(self) -> bytes:
        self._require_writable()
        async with self._turn:
            return await perform(self.site, ("collect", self._source.head))

    @asynccontextmanager
    async def collecting(self) -> AsyncIterator[Collect]:
        if self.is_read_only or not self.site.hides_chores:
            yield self.collect
            return
        cue = asyncio.Event()

        async def on_cue() -> bytes | None:
            try:
                return await perform(self.site, ("collect", self._source.head), cue=cue)
            except FaultError:
                if cue.is_set():
                    raise
                return None  # it may never be needed

        async def collect() -> bytes:
            async with self._turn:
                cue.set()
                bundle = await waiting
            return bundle or await self.collect()

        async with beside(on_cue()) as waiting:
            yield collect

    async def build_base(self, *first: Chore) -> None:
        """Check the base commit out and run its `setup`, before any agent's code is here."""
        base = self._source.base
        await deliver(self.site, self._source.git_dir, base, [], *first, ("check_out", base))
        await self._run_setup(Permit(hosts=self._allowed_hosts(), any_public_host=True))
        if self.setup:
            await perform(self.site, ("survey",))
        self.hosts = self.hosts.union(*(run.outcome.traffic.hosts for run in self.setup))

    def inherit(self, snapshot: Snapshot) -> None:
        self.setup, self.hosts = snapshot.setup, snapshot.hosts

    async def advance(self, *first: Chore, repeat_setup: bool) -> None:
        """Go from the base commit, and what its `setup` made, to the head."""
        base, head = self._source.base, self._source.head
        if head == base:
            await perform(self.site, *first)
            return
        await deliver(self.site, self._source.git_dir, head, [base], *first, ("advance", head))
        if not repeat_setup:
            return
        await self._repeat_setup()
        if self.setup and self.setup[-1].outcome.exit_code:
            # `mkdir build` fails only because it has run here before. That is not the head's fault.
            await perform(self.site, ("scrub",))
            await self._repeat_setup()

    async def _repeat_setup(self) -> None:
        await self._run_setup(Permit(hosts=self._allowed_hosts()))
        self.altered |= frozenset(json.loads(await perform(self.site, ("survey_again",))))

    async def _run_setup(self, permit: Permit) -> None:
        # A service may need what `setup` installs, and its data would not outlast the command.
        environment = replace(self._environment, services=frozendict())
        runs = []
        for line in environment.setup:
            command = Command(
                argv=["/bin/sh", "-c", line],
                timeout_s=self._supervisor.settings.setup_timeout,
                merge_stderr=True,
            )
            runs.append(SetupRun(line, await self._supervisor.run(command, environment, permit)))
            if runs[-1].outcome.exit_code != 0:
                break
        self.setup = tuple(runs)

    def _allowed_hosts(self) -> frozenset[str]:
        return self.hosts.union(self._environment.allow_hosts)

    def _require_writable(self) -> None:
        if self.is_read_only:
            raise ValueError("a read-only workspace has no work to collect and cannot switch")
