"""A pod that is deleted when its block ends, and whose processes end when we do."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO

from machinist_config.sandbox import KubernetesSettings
from machinist_events.faults import FaultError
from machinist_events.tasks import beside, finish
from machinist_sandbox.backend import Sink
from machinist_sandbox.chores import feed
from machinist_sandbox.kubernetes import causes
from machinist_sandbox.kubernetes.api import Api
from machinist_sandbox.kubernetes.manifest import HELPER, SILENCE_MAX_S, Json
from machinist_sandbox.kubernetes.streams import Stream, connected
from machinist_sandbox.output import Excerpt, last_words

_POLL_MIN_S, _POLL_MAX_S = 0.1, 2
_USUAL_START_S = 4
_NEWS_WAIT_S = 10  # the kubelet ends a pod's processes before it says why
_HEARTBEAT_S = SILENCE_MAX_S / 6
_TRANSFER_WAIT_S = 900


@dataclass(frozen=True)
class Pod:
    api: Api
    settings: KubernetesSettings
    name: str

    async def until(self, container: str, is_ready: Callable[[Json], object]) -> Json:
        """The pod, once a container's status is as wanted. What stands in the way is raised."""
        started = time.monotonic()
        while True:
            pod = await self.api.get(self.name)
            if fault := causes.ending(pod):
                raise fault
            assert pod
            statuses = causes.containers(pod)
            if container in statuses and is_ready(statuses[container]):
                return pod
            for status in (statuses[name] for name in (HELPER, container) if name in statuses):
                if fault := causes.unpulled(status) or causes.unstarted(status):
                    raise fault
            waited_s = time.monotonic() - started
            await self._require_hope(pod, waited_s)
            await asyncio.sleep(min(max(_POLL_MIN_S, waited_s / 30), _POLL_MAX_S))

    async def _require_hope(self, pod: Json, waited_s: float) -> None:
        is_late = waited_s > self.settings.start_timeout
        if fault := causes.unscheduled(pod):
            if is_late or waited_s > self.settings.schedule_timeout:  # a node may be on its way
                raise fault
        elif is_late or waited_s > _USUAL_START_S:
            warnings = await self.api.warnings(self.name)
            if fault := causes.without_runtime(warnings):
                raise fault
            if is_late:
                raise causes.too_slow(pod, warnings)

    async def explain(self, cause: str) -> FaultError:
        """The fault for something that broke: the pod's own end, if that is what happened."""
        with suppress(TimeoutError, FaultError):
            async with asyncio.timeout(_NEWS_WAIT_S):
                while not (fault := causes.ending(pod := await self.api.get(self.name))):
                    helper = causes.containers(pod or {}).get(HELPER, {})
                    if causes.last_end(helper).get("reason") == "OOMKilled":
                        cause = "The sandbox's helper container ran out of memory."
                        break
                    await asyncio.sleep(3 * _POLL_MIN_S)
                else:
                    return fault
        remedy = "Check the pod's node, and that sandbox.helper_image has Python 3.15 and git."
        return FaultError(cause, remedy, kind="transient")

    def execute(
        self, container: str, argv: Sequence[str], stdout: Sink, stderr: Sink
    ) -> AbstractAsyncContextManager[Stream]:
        """`argv` goes into the cluster's audit log, so it must hold nothing private."""
        query = {"container": container, "command": list(argv)}
        path = self.api.path(self.name, "exec")
        return connected(self.api, path, query, stdout, stderr, self.explain)

    async def call(
        self, purpose: str, argv: Sequence[str], stdin: IO[bytes] | None, stdout: Sink
    ) -> None:
        """Run a program in the helper container, where it must succeed."""
        errors = Excerpt(4096)
        try:
            async with (
                asyncio.timeout(_TRANSFER_WAIT_S),
                self.execute(HELPER, argv, stdout, errors.write) as process,
                beside(feed(process, stdin)),
            ):
                if await process.wait() == 0:
                    return
        except TimeoutError:
            errors.write(b"no end after %d s" % _TRANSFER_WAIT_S)
        raise await self.explain(f"The pod failed to {purpose}: {last_words(bytes(errors), 500)}")

    async def delete(self) -> None:
        with suppress(FaultError):  # without its lifeline it is an orphan, which anyone collects
            await finish(self.api.delete(self.name))

    @asynccontextmanager
    async def lifeline(self, container: str) -> AsyncIterator[Stream]:
        """Holds a container's input. The container ends with this block, or with our process."""
        path, query = self.api.path(self.name, "attach"), {"container": container}
        async with (
            connected(self.api, path, query, ignore, ignore, self.explain) as stream,
            beside(_beat(stream)),
        ):
            yield stream


@asynccontextmanager
async def open_pod(api: Api, settings: KubernetesSettings, manifest: Json) -> AsyncIterator[Pod]:
    """A pod whose helper container runs."""
    pod = Pod(api, settings, manifest["metadata"]["name"])
    try:
        await finish(api.create(manifest))
        await pod.until(HELPER, causes.is_running)
        async with pod.lifeline(HELPER):
            yield pod
    finally:
        await pod.delete()


def ignore(_: bytes) -> None:
    pass


async def _beat(stream: Stream) -> None:
    while not stream.ended.is_set():
        await stream.send(b"\n")
        await asyncio.sleep(_HEARTBEAT_S)
