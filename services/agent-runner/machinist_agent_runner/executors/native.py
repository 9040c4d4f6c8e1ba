"""Runs a vendor's own agent program, which is judged by its events as well as its exit code."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from machinist_agent_runner.executors.builds import Build, Product, find_build
from machinist_agent_runner.executors.contract import Call, Reply
from machinist_agent_runner.executors.ending import judge, role_env, transcript
from machinist_agent_runner.executors.keys import KEY_VARIABLES, find_upstream, stand_ins
from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_gateway.permit import ModelAccess, Upstream, Vendor
from machinist_sandbox.contract import Command, Sandbox, Workspace


class Agent(ABC):
    """One run of a vendor's program: how to start it, and what its events have said so far."""

    product: ClassVar[Product]
    vendor: ClassVar[Vendor]
    shell: ClassVar[str]

    def __init__(self, call: Call, workspace: Workspace) -> None:
        self.call = call
        self.workspace = workspace
        self.answer: bytes | None = None
        self.complaint = ""
        self.is_over = False

    @abstractmethod
    def arguments(self) -> list[str]: ...

    @abstractmethod
    def env(self) -> dict[str, str]: ...

    def files(self) -> dict[str, bytes]:
        return {}

    @abstractmethod
    def see(self, event: dict[str, Any]) -> None: ...

    def on_line(self, line: bytes) -> bool:
        try:
            event = msgspec.json.decode(line, type=dict[str, Any])
        except ValueError, RecursionError:
            return self.is_over
        if not self.is_over:
            self.see(event)
        return self.is_over


class NativeExecutor:
    def __init__(self, agent: type[Agent], home: Path, environ: Mapping[str, str]) -> None:
        self._agent = agent
        self._home = home
        self._environ = environ
        self._builds: dict[Environment, Build] = {}
        self._checking = asyncio.Lock()

    async def check(self, sandbox: Sandbox, environment: Environment) -> None:
        product, shell = self._agent.product, self._agent.shell
        async with self._checking:
            if environment in self._builds:
                return
            self._upstream()
            if not await sandbox.finds(environment, shell):
                cause = f"{product.title} needs {shell}, which the sandbox does not have."
                raise FaultError(cause, f"Choose an image that has {shell}.")
            target = None if sandbox.kind == "host" else await sandbox.platform(environment)
            self._builds[environment] = await find_build(product, target, self._home, self._environ)

    async def run(self, call: Call, workspace: Workspace, environment: Environment) -> Reply:
        build = self._builds[environment]
        access = ModelAccess((self._upstream(),), call.allowance)
        agent = self._agent(call, workspace)
        outcome = await workspace.run(
            Command(
                argv=[workspace.locate(build.program) + build.entry, *agent.arguments()],
                timeout_s=call.timeout_s,
                stdin=call.prompt.encode(),
                env=role_env(call) | stand_ins(access, workspace.gateway_url) | agent.env(),
                files=agent.files(),
                programs=[build.program],
                model=access,
                on_line=agent.on_line,
            )
        )
        return Reply(
            answer=judge(call, outcome, agent.answer, agent.complaint),
            transcript=transcript(outcome),
            traffic=outcome.traffic,
            version=build.version,
            model=outcome.traffic.model or call.model,
        )

    def _upstream(self) -> Upstream:
        upstream = find_upstream(self._agent.vendor, self._environ)
        if upstream is None:
            names = " or ".join(sorted(KEY_VARIABLES[self._agent.vendor]))
            raise FaultError(f"{self._agent.product.title} has no model key.", f"Set {names}.")
        return upstream
