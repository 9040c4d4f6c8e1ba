"""A workspace in Docker: each command and service is a container in the helper's namespaces."""

import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from docker.types import Mount

from machinist_events.policy import Service
from machinist_sandbox.backend import (
    GATEWAY_PORT,
    PATHS,
    Chore,
    Launch,
    ServiceState,
    Sink,
    program_path,
)
from machinist_sandbox.contract import Program
from machinist_sandbox.docker.containers import Attached, Spec, created, started
from machinist_sandbox.docker.engine import Engine
from machinist_sandbox.docker.helper import Helper
from machinist_sandbox.docker.programs import OpenHelper, Programs
from machinist_sandbox.output import Excerpt

# What an official image needs to give its data folder away and step down from root.
_SERVICE_CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"]
_SERVICE_CAPABILITIES += ["NET_BIND_SERVICE", "SETPCAP"]


@dataclass(frozen=True)
class _Running:
    helper: Helper
    command: Attached
    services: Mapping[str, tuple[Attached, Excerpt]]

    async def send(self, data: bytes) -> None:
        await self.command.send(data)

    def close_input(self) -> None:
        self.command.close_input()

    async def wait(self) -> int | None:
        exit_code = await self.command.wait()
        if exit_code != 0:
            # A command that went down with the helper has not failed: that must be a fault.
            await self.helper.ask("ping")
        return exit_code

    async def knock(self, port: int, greeting: bytes) -> bytes | None:
        return await self.helper.knock(port, greeting)

    async def service(self, name: str, size_max: int) -> ServiceState:
        process, output = self.services[name]
        return ServiceState(process.ended.is_set(), bytes(output)[-size_max:])


@dataclass(frozen=True)
class DockerSite:
    engine: Engine
    helper: Helper
    programs: Programs
    open_helper: OpenHelper
    commands: Spec  # what every command's container has

    paths = PATHS
    hides_chores = False
    gateway_url = f"http://127.0.0.1:{GATEWAY_PORT}"

    def locate(self, program: Program) -> str:
        return program_path(program)

    async def stage(self, files: Mapping[str, bytes]) -> None:
        await self.helper.stage(files)

    async def read(self, name: str, size_max: int) -> bytes | None:
        return await self.helper.read(name, size_max)

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        return [*chores]

    async def keep(self) -> None:
        """Volumes outlast their containers."""

    def chore(
        self, request: str, stdout: Sink, stderr: Sink
    ) -> AbstractAsyncContextManager[Attached]:
        return self.helper.execute("chores", request, stdout, stderr)

    @asynccontextmanager
    async def start(self, launch: Launch) -> AsyncIterator[_Running]:
        mounts = [await self.programs.mount(program) for program in launch.programs]
        async with AsyncExitStack() as stack:
            hold = stack.enter_async_context
            stack.enter_context(self.helper.relaying(launch.serve))
            services = {
                name: await hold(self._service(service))
                for name, service in launch.services.items()
                if service.image
            }
            container = await hold(created(self.engine, self._command(launch, mounts)))
            for program, mount in zip(launch.programs, mounts, strict=True):
                await self.programs.fill(program, mount, container, self.open_helper)
            command = await hold(started(self.engine, container, launch.stdout, launch.stderr))
            yield _Running(self.helper, command, services)

    def _command(self, launch: Launch, programs: list[Mount]) -> Spec:
        size_bytes = self.commands.memory_mb << 20
        return replace(
            self.commands,
            argv=launch.argv,
            env={"USER": "nobody", **launch.env},
            mounts=[*self.commands.mounts, *programs],
            options={"working_dir": PATHS["files"]},
            host_options={
                "read_only": True,
                "tmpfs": {"/tmp": f"exec,mode=1777,size={size_bytes}"},
                "shm_size": size_bytes,
            },
        )

    @asynccontextmanager
    async def _service(self, service: Service) -> AsyncIterator[tuple[Attached, Excerpt]]:
        spec = replace(
            self.commands,
            image=service.image or "",
            env=service.env,
            mounts=(),
            options={"user": None, "command": service.command and shlex.split(service.command)},
            host_options={"cap_add": _SERVICE_CAPABILITIES},
        )
        output = Excerpt(8192)
        async with (
            created(self.engine, spec) as container,
            started(self.engine, container, output.write, output.write) as process,
        ):
            yield process, output
