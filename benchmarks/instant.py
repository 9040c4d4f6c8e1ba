"""A control plane whose steps take no time, for measuring all that lies between them.

NATS, the orchestrator and the workers are three processes. The caller's stands in for intake.
"""

import asyncio
import hashlib
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from benchmarks.peers.workload import PAYLOAD, SLOTS
from machinist_cli.home import Home
from machinist_config.settings import Settings
from machinist_events import schema as ev
from machinist_events import steps
from machinist_events.bus import Activity, Bus
from machinist_events.collector import collect_seldom
from machinist_events.issue import Issue, IssueRef, PullRequest, Revision
from machinist_events.log import Page
from machinist_events.policy import Environment, Policy
from machinist_events.queue import WORKERS
from machinist_events.steps import DUTIES
from machinist_events.worker import Crew, Order

_REPOSITORY, _BASE = "acme/shop", "b" * 40
_RUN_S_MAX = 300
_SLOTS_PER_CREW = SLOTS // len(WORKERS)


async def perform(order: Order) -> steps.Result:
    """Every step logs 1 KB, as each of the peers' does."""
    result = _result(order)
    if result == steps.Review(()) or DUTIES[order.step.kind].worker == "publisher":
        order.provenance.version = PAYLOAD  # these have no text of their own
    return result


def _result(order: Order) -> steps.Result:
    """The first round finds a blocker, and the second passes."""
    story, kind = order.story, order.step.kind
    match kind:
        case "planner":
            return steps.Plan(PAYLOAD, ())
        case "implementer" | "fixer":
            sha = hashlib.sha1(f"{story.run_id}{kind}".encode()).hexdigest()
            return steps.Change(PAYLOAD, Revision(sha, _BASE, sha))
        case "baseline" | "gate":
            run = steps.CommandRun(command="true", exit_code=0, excerpt=PAYLOAD)
            return steps.Tested(steps.Trial(runs=(run,)))
        case "reviewer.tests" if not story.repairs:
            found = {"id": "1", "raised_by": kind, "title": "No test", "detail": PAYLOAD}
            return steps.Review((steps.Finding(severity="blocker", **found),))
        case "challenger":
            return steps.Challenge((steps.Verdict("1", "confirmed", PAYLOAD),))
        case "scribe":
            return steps.Prose("A change", PAYLOAD)
        case "push":
            return steps.Pushed(story.revision.sha)
        case "open":
            return steps.Opened(PullRequest(story.issue.number, f"{story.issue.url}/pull"))
        case "ready":
            return steps.Readied()
    return steps.Review(())


class Driver:
    def __init__(self, home: Home, bus: Bus, orchestrator_pid: int) -> None:
        self.home, self.bus, self.orchestrator_pid = home, bus, orchestrator_pid
        self.tasks = asyncio.TaskGroup()
        self._rested: dict[IssueRef, asyncio.Future[str]] = {}

    async def run(self, number: int) -> None:
        """From the assignment until the issue is ready."""
        name = {"repository": _REPOSITORY, "number": number, "title": f"Task {number}"}
        issue = Issue(url=f"https://github.test/{number}", clone_url="", body=PAYLOAD, **name)
        assigned = ev.Assigned(
            run_id=f"run_{uuid.uuid7().hex}",
            job=f"job_{number:024x}",
            actor="maintainer",
            issue=issue,
            base_branch="main",
            base_sha=_BASE,
            policy=Policy(environment=Environment(image="python"), test=("true",)),
        )
        rested = self._rested[issue.ref] = asyncio.Future()
        await self.bus.desk.tell("intake", issue.ref, assigned)
        async with asyncio.timeout(_RUN_S_MAX):  # as when one of the processes has died
            assert await rested == "machinist:ready-for-review"

    async def log(self, number: int) -> Page:
        return await self.bus.log.read(IssueRef(_REPOSITORY, number))

    def hear(self, issue: IssueRef, activity: Activity) -> None:
        if sha := activity.unchecked_sha:
            checks = ev.ChecksReported(sha=sha, checks=())
            self.tasks.create_task(self.bus.desk.tell("intake", issue, checks))
        if activity.rests and issue in self._rested:
            self.tasks.create_task(self._confirm(issue, self._rested.pop(issue)))

    async def _confirm(self, issue: IssueRef, rested: asyncio.Future[str]) -> None:
        rested.set_result((await self.bus.statuses.get(issue)).label)


async def _work(home: Home) -> None:
    collect_seldom()  # as every served process does
    async with home.bus(None) as bus:
        crews = (Crew(bus, worker, perform, str, _SLOTS_PER_CREW) for worker in WORKERS)
        await asyncio.gather(*(crew.serve() for crew in crews))


@contextmanager
def _process(module: list[str], env: dict[str, str]) -> Iterator[int]:
    command = [sys.executable, "-m", *module]
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


@asynccontextmanager
async def plant(slots: int) -> AsyncIterator[Driver]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        Path(folder, "config.toml").write_text(f"[server]\nmax_concurrent_jobs = {slots}")
        home, env = Home(Path(folder), Settings()), os.environ | {"MACHINIST_HOME": folder}
        async with home.bus(None) as bus:
            pid = processes.enter_context(_process(["machinist_cli", "serve", "orchestrator"], env))
            processes.enter_context(_process([__spec__.name], env))
            async with bus.listening((driver := Driver(home, bus, pid)).hear), driver.tasks:
                yield driver
            processes.close()


if __name__ == "__main__":
    asyncio.run(_work(Home.find()))
