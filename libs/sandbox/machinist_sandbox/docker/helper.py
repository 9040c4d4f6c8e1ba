"""The trusted container beside a workspace. It holds no capability and is not root."""

import functools
import io
import tarfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from docker.types import Mount

from machinist_events.faults import FaultError
from machinist_events.tasks import beside
from machinist_sandbox.backend import CHORE_MEMORY_MB, CHORE_PROCESSES, CODE, NOBODY, Sink, inside
from machinist_sandbox.docker.containers import Attached, Spec, created, executed, started
from machinist_sandbox.docker.engine import Engine
from machinist_sandbox.steward import PYTHON, STEWARD, Steward, add_code


class Helper(Steward):
    def __init__(self, engine: Engine, container: str) -> None:
        super().__init__(_explain)
        self.container = container
        self._engine = engine

    def execute(
        self, module: str, argument: str, stdout: Sink, stderr: Sink
    ) -> AbstractAsyncContextManager[Attached]:
        argv = [*inside(PYTHON, CODE, module), argument]
        return executed(self._engine, self.container, argv, stdout, stderr)


async def _explain(cause: str) -> FaultError:
    remedy = "Check that the engine runs, and that sandbox.helper_image has Python 3.15."
    return FaultError(cause, remedy, kind="transient")


@asynccontextmanager
async def open_helper(
    engine: Engine, image: str, labels: Mapping[str, str], mounts: Sequence[Mount]
) -> AsyncIterator[Helper]:
    spec = Spec(
        image=image,
        labels=labels,
        memory_mb=CHORE_MEMORY_MB,
        processes=CHORE_PROCESSES,
        argv=STEWARD,
        mounts=mounts,
        options={"hostname": "sandbox", "working_dir": "/"},
        host_options={"extra_hosts": {"sandbox": "127.0.0.1"}},
    )
    writable = tuple(mount["Target"] for mount in mounts if not mount["ReadOnly"])
    async with created(engine, spec) as container:
        await engine.call(engine.api.put_archive, container, "/", _furnishings(writable))
        helper = Helper(engine, container)
        async with (
            started(engine, container, helper.link.feed, helper.errors.write) as steward,
            beside(helper.attend(steward.send, steward.ended)),
        ):
            yield helper


@functools.cache
def _furnishings(writable: tuple[str, ...]) -> bytes:
    """Our code, and entries that hand the new volumes, which are root's, to our user."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for target in writable:
            folder = tarfile.TarInfo(target.lstrip("/"))
            folder.type, folder.mode, folder.uid, folder.gid = (
                tarfile.DIRTYPE,
                0o755,
                NOBODY,
                NOBODY,
            )
            archive.addfile(folder)
        add_code(archive)
    return buffer.getvalue()
