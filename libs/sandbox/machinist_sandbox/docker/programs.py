"""Programs reach the engine once, in volumes named by their content, which homes share."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from docker.types import Mount

from machinist_config.locks import locked
from machinist_events.faults import FaultError
from machinist_events.tasks import beside
from machinist_sandbox.backend import program_folder
from machinist_sandbox.chores import feed
from machinist_sandbox.contract import Program
from machinist_sandbox.docker.engine import Engine
from machinist_sandbox.docker.helper import Helper
from machinist_sandbox.inside.install import COMPLETE
from machinist_sandbox.output import Excerpt, last_words
from machinist_sandbox.programs import Parcels

_INSTALL_WAIT_S = 900
_TARGET = "/machinist/program"

type OpenHelper = Callable[[Sequence[Mount]], AbstractAsyncContextManager[Helper]]


class Programs:
    def __init__(self, engine: Engine, folder: Path, labels: dict[str, str]) -> None:
        self._engine = engine
        self._folder = folder
        self._labels = labels
        self._parcels = Parcels(folder)

    async def mount(self, program: Program) -> Mount:
        return Mount(
            program_folder(program),
            f"machinist-program-{await self._parcels.digest(program)}",
            read_only=True,
            no_copy=True,
            labels=self._labels_of(program),
        )

    async def fill(
        self, program: Program, mount: Mount, container: str, open_helper: OpenHelper
    ) -> None:
        """Complete the volume. The container that mounts it keeps anyone from removing it."""
        api = self._engine.api
        is_complete = partial(
            self._engine.attempt,
            lambda: list(api.get_archive(container, f"{mount['Target']}/{COMPLETE}")[0]),
        )
        if await is_complete():
            return
        # Only to save work: the installer's own lock is what holds between homes.
        async with locked(self._folder / mount["Source"], shared=False, wait_s=_INSTALL_WAIT_S):
            if await is_complete():
                return
            async with open_helper([Mount(_TARGET, mount["Source"], no_copy=True)]) as helper:
                await self._install(program, helper)
        labels = [f"{name}={value}" for name, value in self._labels_of(program).items()]
        for version in (await self._engine.call(api.volumes, {"label": labels}))["Volumes"] or ():
            # The engine refuses for those in use, this one among them.
            await self._engine.attempt(partial(api.remove_volume, version["Name"]))

    async def _install(self, program: Program, helper: Helper) -> None:
        output = Excerpt(4096)
        async with (
            self._parcels.packed(program) as archive,
            helper.execute("install", _TARGET, output.write, output.write) as installer,
            beside(feed(installer, archive)),
            beside(installer.wait()) as exited,
        ):
            await asyncio.wait([exited], timeout=_INSTALL_WAIT_S)
            if exited.done() and exited.result() == 0:
                return
        raise FaultError(
            f"{program.name} could not be copied to Docker: {last_words(bytes(output), 500)}",
            "Check that the engine's disk has room.",
            kind="transient",
        )

    def _labels_of(self, program: Program) -> dict[str, str]:
        return self._labels | {"machinist.program": program.name}
