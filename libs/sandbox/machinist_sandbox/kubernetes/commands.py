"""Commands take turns in one container, with nothing but its `sh`. None outlives its turn."""

import asyncio
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from machinist_events.tasks import finish
from machinist_sandbox.backend import PATHS, Launch
from machinist_sandbox.kubernetes import causes
from machinist_sandbox.kubernetes.manifest import COMMAND
from machinist_sandbox.kubernetes.pod import Pod, ignore
from machinist_sandbox.kubernetes.streams import Stream
from machinist_sandbox.output import Excerpt

_END_WAIT_S = 60
_DRAIN_S = 5
# The command line and variables come as the first line of input, and so reach no log. Input that
# is left unread would make the server reset the connection, ahead of the exit code. The
# image's PATH may lead into the workspace, so it is not used here. The trap is for `kill 0`.
_RUN = """\
nl='
'
IFS= read -r line || exit
exec 3>&2 2>/dev/null
trap : HUP INT QUIT TERM
(umask 022; eval "$line") 2>&3 3>&-
code=$?
kill -9 -1
command -p cat >/dev/null || while read -r _; do :; done
exit $code
"""
_END_ALL = """\
kill -9 -1
for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    while read -r name count; do [ "$name" = oom_kill ] && echo "$count"; done <$file
done
exit 0
"""
# The kubelet sets these even without service links, and tools then take themselves for in-cluster.
_CLUSTER_VARIABLES = [
    *(f"KUBERNETES_SERVICE_{name}" for name in ("HOST", "PORT", "PORT_HTTPS")),
    *(f"KUBERNETES_PORT_443_TCP{name}" for name in ("", "_PROTO", "_PORT", "_ADDR")),
    "KUBERNETES_PORT",
]


class Shell:
    """The `command` container, which the kubelet starts anew if the kernel kills all of it."""

    def __init__(self, pod: Pod, held: AsyncExitStack) -> None:
        self._pod = pod
        self._held = held
        self._lifeline: Stream | None = None
        self._restarts = -1
        self._memory_kills = 0
        self._is_clear = True

    async def revive(self) -> None:
        if self._lifeline and not self._lifeline.ended.is_set():
            return
        pod = await self._pod.until(
            COMMAND, lambda now: causes.is_running(now) and now["restartCount"] > self._restarts
        )
        self._restarts, self._memory_kills = causes.containers(pod)[COMMAND]["restartCount"], 0
        self._lifeline = await self._held.enter_async_context(self._pod.lifeline(COMMAND))

    @asynccontextmanager
    async def run(self, launch: Launch) -> AsyncIterator[Stream]:
        argv = ["/bin/sh", "-c", _RUN]
        self._is_clear = False
        async with self._pod.execute(COMMAND, argv, launch.stdout, launch.stderr) as process:
            try:
                await process.send(_line(launch))
                yield process
            except BaseException:
                await finish(self._end_all())
                raise
            if not self._is_clear:
                await finish(self._clear(process))
            with suppress(TimeoutError):
                await asyncio.wait_for(process.ended.wait(), _DRAIN_S)

    async def wait(self, process: Stream) -> int | None:
        """As `Process.wait`. A command that went down with its pod has not failed: that raises."""
        await process.ended.wait()
        ran_out_of_memory = await self._clear(process)
        return None if ran_out_of_memory and process.exit_code != 0 else await process.wait()

    async def _clear(self, process: Stream) -> bool:
        """Make sure that nothing runs, and say whether the memory limit has ended anything."""
        process.close_input()
        before = self._memory_kills
        if not await self._end_all():
            await self._require_memory_kill()
            before = -1
        self._is_clear = True
        return self._memory_kills > before

    async def _end_all(self) -> bool:
        """False if the container itself has gone."""
        output = Excerpt(256)
        argv = ["/bin/sh", "-c", _END_ALL]
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(_END_WAIT_S),
                self._pod.execute(COMMAND, argv, output.write, ignore) as process,
            ):
                await process.ended.wait()
            if process.exit_code == 0 and self._lifeline and not self._lifeline.ended.is_set():
                self._memory_kills = sum(map(int, re.findall(rb"\d+", bytes(output))))
                return True
        return False

    async def _require_memory_kill(self) -> None:
        def has_ended(now: dict[str, object]) -> bool:
            return not causes.is_running(now) or now["restartCount"] != self._restarts

        with suppress(TimeoutError):
            async with asyncio.timeout(2 * _DRAIN_S):
                status = causes.containers(await self._pod.until(COMMAND, has_ended))[COMMAND]
            if causes.last_end(status).get("reason") == "OOMKilled":
                return
        raise await self._pod.explain("The container in which commands run has stopped.")


def _line(launch: Launch) -> bytes:
    # Like any shell, ours can pass on only those variables that it could name.
    variables = {"USER": "nobody", **launch.env}
    exports = [
        f"{k}={v}" for k, v in variables.items() if re.fullmatch(r"[A-Za-z_]\w*", k, re.ASCII)
    ]
    steps = [["cd", PATHS["files"]], ["unset", *_CLUSTER_VARIABLES], ["export", *exports]]
    script = " && ".join(map(shlex.join, (*steps, ["exec", *launch.argv])))
    # A newline is always inside single quotes here.
    return script.replace("\n", "'\"$nl\"'").encode(errors="surrogateescape") + b"\n"
