"""The Docker backend. It shares no path with the engine, and removes only its home's things."""

import hashlib
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from docker.types import Mount

from machinist_config.sandbox import SandboxSettings
from machinist_events.faults import FaultError
from machinist_sandbox.backend import PASSWD_HOME, PATHS, Mounts, Runtime, Slot, Volume
from machinist_sandbox.docker import containers
from machinist_sandbox.docker.engine import Engine, open_engine
from machinist_sandbox.docker.helper import Helper, open_helper
from machinist_sandbox.docker.programs import Programs
from machinist_sandbox.docker.site import DockerSite

HOME_LABEL = "machinist.home"
_LOT_LABEL = "machinist.lot"


class Docker:
    kind = "docker"
    has_fixed_paths = True

    def __init__(self, settings: SandboxSettings, folder: Path, engine: Engine) -> None:
        self._settings = settings
        self._engine = engine
        self._home = home_label(folder)
        self._programs = Programs(engine, folder / "programs", {HOME_LABEL: self._home})

    async def runtime(self, image: str) -> Runtime:
        description = await self._engine.image(image)
        return Runtime(description["Id"], description["Id"], description["Architecture"])

    async def volumes(self) -> set[Volume]:
        filters = {"label": f"{HOME_LABEL}={self._home}"}
        listed = (await self._engine.call(self._engine.api.volumes, filters))["Volumes"] or ()
        names = {volume["Name"] for volume in listed}
        lots = {volume["Labels"].get(_LOT_LABEL, "") for volume in listed}
        possible = (Volume(lot, slot) for lot in lots for slot in PATHS)
        return {volume for volume in possible if self._name(volume) in names}

    async def remove(self, lot: str) -> None:
        api = self._engine.api
        filters = {"label": [f"{name}={value}" for name, value in self._labels(lot).items()]}
        with suppress(FaultError):
            for container in await self._engine.call(api.containers, all=True, filters=filters):
                await containers.remove(self._engine, container["Id"])
            for volume in (await self._engine.call(api.volumes, filters))["Volumes"] or ():
                await self._engine.attempt(partial(api.remove_volume, volume["Name"]))

    @asynccontextmanager
    async def site(self, mounts: Mounts, runtime: Runtime) -> AsyncIterator[DockerSite]:
        seen = self._mounts(mounts.for_commands())
        seen.append(self._mount(PASSWD_HOME, mounts.volumes["home"], is_writable=True))
        async with self._helper(mounts.lot, self._mounts(mounts.for_chores())) as helper:
            commands = containers.Spec(
                image=runtime.fingerprint,
                labels=self._labels(mounts.lot),
                memory_mb=self._settings.memory_mb,
                processes=self._settings.processes,
                mounts=seen,
                helper=helper.container,
            )
            another = partial(self._helper, mounts.lot)
            yield DockerSite(self._engine, helper, self._programs, another, commands)

    @asynccontextmanager
    async def _helper(self, lot: str, mounts: Sequence[Mount]) -> AsyncIterator[Helper]:
        image = await self._engine.image(self._settings.helper_image)
        async with open_helper(self._engine, image["Id"], self._labels(lot), mounts) as helper:
            yield helper

    def _mounts(self, mounts: Sequence[tuple[Slot, Volume, bool]]) -> list[Mount]:
        return [self._mount(PATHS[slot], volume, is_writable=rw) for slot, volume, rw in mounts]

    def _mount(self, target: str, volume: Volume, *, is_writable: bool) -> Mount:
        labels = self._labels(volume.lot)
        name = self._name(volume)
        return Mount(target, name, read_only=not is_writable, no_copy=True, labels=labels)

    def _name(self, volume: Volume) -> str:
        return f"machinist-{volume.lot}-{volume.slot}"

    def _labels(self, lot: str) -> dict[str, str]:
        return {HOME_LABEL: self._home, _LOT_LABEL: lot}


@asynccontextmanager
async def open_docker(settings: SandboxSettings, folder: Path) -> AsyncIterator[Docker]:
    async with open_engine() as engine:
        yield Docker(settings, folder, engine)


def home_label(folder: Path) -> str:
    """Differs for the same path on two machines, and for a copy of a home at another path."""
    folder.mkdir(exist_ok=True)
    token = folder / "token"
    with suppress(FileExistsError):
        token.symlink_to(secrets.token_hex(16))  # a link appears whole or not at all
    return hashlib.sha256(bytes(folder.resolve() / token.readlink())).hexdigest()[:16]
