"""A workspace in one pod: chores run in its helper, and commands in the container beside it."""

import functools
import io
import itertools
import json
import shlex
import tarfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

from machinist_events.policy import Service
from machinist_events.tasks import beside, together
from machinist_sandbox.backend import (
    CODE,
    GATEWAY_PORT,
    PATHS,
    Chore,
    Launch,
    Mounts,
    ServiceState,
    Sink,
    inside,
    program_folder,
    program_path,
)
from machinist_sandbox.contract import Program
from machinist_sandbox.kubernetes import causes, layout, manifest
from machinist_sandbox.kubernetes.archives import Archives
from machinist_sandbox.kubernetes.commands import Shell
from machinist_sandbox.kubernetes.manifest import HELPER
from machinist_sandbox.kubernetes.pod import Pod, ignore
from machinist_sandbox.kubernetes.streams import Stream
from machinist_sandbox.programs import Parcels
from machinist_sandbox.steward import PYTHON, STEWARD, Steward, add_code

_CHORE_PATHS = json.dumps({slot: layout.folder(slot) for slot in ("files", "home")})


@dataclass(frozen=True)
class _Running:
    site: PodSite
    process: Stream
    containers: Mapping[str, str]  # by the name of their service

    async def send(self, data: bytes) -> None:
        await self.process.send(data)

    def close_input(self) -> None:
        self.process.close_input()

    async def wait(self) -> int | None:
        exit_code = await self.site.shell.wait(self.process)
        if exit_code != 0:
            # A command that lost its gateway has not failed: that must be a fault.
            await self.site.steward.ask("ping")
        return exit_code

    async def knock(self, port: int, greeting: bytes) -> bytes | None:
        return await self.site.steward.knock(port, greeting)

    async def service(self, name: str, size_max: int) -> ServiceState:
        pod, container = self.site.pod, self.containers[name]
        status = causes.containers(await pod.until(container, bool))[container]
        output = await pod.api.log(pod.name, container, size_max)
        words = causes.last_end(status).get("message", "").encode()
        return ServiceState(not causes.is_running(status), output or words)


@dataclass
class PodSite:
    pod: Pod
    steward: Steward
    shell: Shell
    mounts: Mounts
    archives: Archives
    parcels: Parcels
    references: Mapping[str, str]  # what to pull for each image's name
    _installed: dict[str, str] = field(default_factory=dict)
    _numbers: itertools.count[int] = field(default_factory=itertools.count)

    paths = PATHS
    hides_chores = False
    gateway_url = f"http://127.0.0.1:{GATEWAY_PORT}"

    @asynccontextmanager
    async def furnished(self) -> AsyncIterator[None]:
        """Bring in our code and the volumes of other lots, and attend the steward."""
        unpack = ["/bin/sh", "-c", "read -r _ && exec tar --extract --touch --directory /"]
        await together(
            self.pod.call("take our code", unpack, io.BytesIO(_code()), ignore), self.shell.revive()
        )
        borrowed = {
            layout.folder(layout.holder(self.mounts, slot)): volume
            for slot, volume, is_own in self.mounts.for_chores()
            if not is_own
        }
        feed, errors = self.steward.link.feed, self.steward.errors.write
        async with (
            self.pod.execute(HELPER, STEWARD, feed, errors) as process,
            beside(self.steward.attend(process.send, process.ended)),
        ):
            await together(*(self.archives.restore(self.pod, *each) for each in borrowed.items()))
            yield

    def locate(self, program: Program) -> str:
        return program_path(program)

    async def stage(self, files: Mapping[str, bytes]) -> None:
        await self.steward.stage(files)

    async def read(self, name: str, size_max: int) -> bytes | None:
        return await self.steward.read(name, size_max)

    async def shortcut(self, *chores: Chore) -> list[Chore]:
        return [*chores]

    async def keep(self) -> None:
        volumes = [self.mounts.volumes[slot] for slot in ("files", "home", "notes")]
        await together(*(self.archives.save(self.pod, layout.folder(v.slot), v) for v in volumes))

    @asynccontextmanager
    async def chore(self, request: str, stdout: Sink, stderr: Sink) -> AsyncIterator[Stream]:
        argv = [*inside(PYTHON, CODE, "chores"), request, _CHORE_PATHS]
        async with self.pod.execute(HELPER, argv, stdout, stderr) as process:
            try:
                yield process
            finally:
                if not process.ended.is_set():
                    await self.pod.delete()  # the only way to end it
        if process.exit_code == causes.KILLED:
            raise await self.pod.explain("Work on the sandbox's checkout was killed.")

    @asynccontextmanager
    async def start(self, launch: Launch) -> AsyncIterator[_Running]:
        await self.shell.revive()
        await together(
            self.steward.ask("empty", layout.TMP, 0o1777),
            self.steward.ask("erase_within", layout.SHARED_MEMORY),
        )
        await together(*map(self._install, launch.programs))
        async with AsyncExitStack() as stack:
            stack.enter_context(self.steward.relaying(launch.serve))
            process = await stack.enter_async_context(self.shell.run(launch))
            wanted = {name: each for name, each in launch.services.items() if each.image}
            containers = await together(*map(self._serve, wanted.values()))
            yield _Running(self, process, dict(zip(wanted, containers, strict=True)))

    async def _install(self, program: Program) -> None:
        digest, folder = await self.parcels.digest(program), program_folder(program)
        if self._installed.get(program.name) == digest:
            return
        await self.steward.ask("empty", folder, 0o755)
        adopt = [*inside(PYTHON, CODE, "adopt"), str(program.path), digest, folder]
        async with self.pod.execute(HELPER, adopt, ignore, ignore) as process:
            is_adopted = await process.wait() == 0
        if not is_adopted:
            async with self.parcels.packed(program) as archive:
                install = [*inside(PYTHON, CODE, "install"), folder]
                await self.pod.call(f"take {program.name}", install, archive, ignore)
        self._installed[program.name] = digest

    async def _serve(self, service: Service) -> str:
        """A pod's own containers are fixed, but an ephemeral one starts afresh at any time."""
        name, image = f"service-{next(self._numbers)}", self.references[service.image or ""]
        container = manifest.service(name, image, shlex.split(service.command or ""), service.env)
        await self.pod.api.add_container(self.pod.name, container)
        await self.pod.until(name, lambda now: causes.is_running(now) or causes.last_end(now))
        return name


@functools.cache
def _code() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        add_code(archive)
    return buffer.getvalue()
