"""From a webhook to ready on a running server, beside a serial shell script that does the same.

The agents are instant, the sandbox is bubblewrap, pacing is off, and GitHub is the test kit's.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks.timing import judge, side_by_side
from machinist_sandbox.lull import QUIET_S
from machinist_testkit.github.fake import FakeGitHub
from machinist_testkit.github.wire import Request
from tests.managed.conftest import LABEL, Site
from tests.scene import Scene

TIMES = 7
WAIT_S_MAX = 900
AGENT = """#!/bin/sh
[ $MACHINIST_ROLE = implementer ] && echo hi > greeting.txt
echo '{"plan":"'$(date +%s%N)'","acceptance_criteria":[],"summary":"s","findings":[],' \\
  '"title":"t","body":"b"}' > $MACHINIST_OUTPUT
"""
SANDBOX = (
    "bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/bin /bin "
    "--symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev"
)


def until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + WAIT_S_MAX
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"The server has not finished after {WAIT_S_MAX} s")
        time.sleep(0.005)


class Bench:
    def __init__(self, site: Site) -> None:
        self.site, self.scene = site, site.scene

    def through_machinist(self) -> None:
        issue = self.scene.issue = self.scene.repo.open_issue("Greet the world", "Say hello.")
        issue.add_label(LABEL)
        self.sent_at_ns = time.time_ns()
        self.site.announce_label(issue)
        until(lambda: issue.labels == ["machinist:ready-for-review"])

    def settle(self) -> None:
        """Wait for the removal of the last run's trees, which would slow what is timed next."""
        server = psutil.Process(self.site.process.popen.pid)

        def is_idle() -> bool:
            with suppress(psutil.NoSuchProcess):
                return all(child.name() != "rm" for child in server.children())
            return False

        time.sleep(QUIET_S + 1)  # by then it has begun
        until(is_idle)

    def through_script(self, wrapper: str) -> None:
        scene = self.scene
        env = os.environ | {
            "API": scene.github.api_url,
            "TOKEN": scene.github.token,
            "REPOSITORY": scene.repo.full_name,
            "CLONE_URL": scene.repo.clone_url,
            "ISSUE": str(scene.repo.open_issue("Greet the world", "Say hello.").number),
            "AGENT": str(scene.folder / "agent"),
            "SANDBOX": wrapper,
            "FOLDER": str(scene.folder),
        }
        script = Path(__file__).with_name("serial.sh")
        subprocess.run(["bash", script], env=env, check=True, stdout=subprocess.DEVNULL)

    def until_first_agent_s(self) -> float:
        """The planner answers with the time at which it ran."""
        self.through_machinist()
        [plan] = [e for e in self.scene.events("step.succeeded") if e["step"].endswith("planner")]
        return (int(plan["result"]["plan"]) - self.sent_at_ns) / 1e9

    def until_bare_agent_s(self) -> float:
        """Up to the same moment of the same agent."""
        argv = [*SANDBOX.split(), "--ro-bind", self.scene.folder / "agent", "/agent", "/agent"]
        env = os.environ | {"MACHINIST_ROLE": "planner", "MACHINIST_OUTPUT": "/dev/stdout"}
        started_at_ns = time.time_ns()
        answer = json.loads(subprocess.check_output(argv, env=env))
        return (int(answer["plan"]) - started_at_ns) / 1e9

    def calls(self) -> tuple[int, int]:
        """Writes and all requests to the API, less git's traffic and polls of earlier issues."""
        before = len(self.scene.github.exchanges)
        self.through_machinist()
        requests = [each.request for each in self.scene.github.exchanges[before:]]
        to_api = [each for each in requests if ".git/" not in each.path and not self._is_old(each)]
        is_query = [each.path == "/graphql" and b"mutation" not in each.body for each in to_api]
        return sum(each.method != "GET" for each in to_api) - sum(is_query), len(to_api)

    def _is_old(self, request: Request) -> bool:
        about = re.search(r"/(?:issues|pulls)/(\d+)", request.path)
        return about is not None and int(about[1]) < self.scene.issue.number


def measure(bench: Bench) -> bool:
    print(
        "The first issue of a repository without labels: {} writes, {} requests".format(
            *bench.calls()
        )
    )
    writes, requests = bench.calls()
    ours_s, _, plain_s, boxed_s = side_by_side(
        bench.through_machinist,
        bench.settle,
        lambda: bench.through_script(""),
        lambda: bench.through_script(SANDBOX),
        times=TIMES,
    )
    first_s = median(bench.until_first_agent_s() for _ in range(TIMES))
    bare_s = median(bench.until_bare_agent_s() for _ in range(30))
    scripts = f"{ours_s:.2f} s and {plain_s:.2f} s; {boxed_s:.2f} s if the script sandboxes"
    starts = f"{first_s * 1000:.0f} ms and {bare_s * 1000:.0f} ms"
    return all(
        [
            judge("GitHub writes for a clean issue", writes, 18),
            judge("GitHub requests for a clean issue", requests, 45),
            judge("Webhook to ready, over a serial script", ours_s / plain_s, 1.5, scripts),
            judge(
                "Webhook to first agent, over a bare sandboxed start", first_s / bare_s, 5, starts
            ),
        ]
    )


@contextmanager
def serving(repositories: str = "", kind: str = "bubblewrap") -> Iterator[Bench]:
    with FakeGitHub() as github, tempfile.TemporaryDirectory() as folder:
        site = Site(scene := Scene(github, Path(folder), kind))
        (scene.folder / "agent").write_text(AGENT)
        site.configure(every="10s", repositories=repositories or scene.repo.full_name)
        try:
            with httpx.Client(trust_env=False) as site.http:
                server = site.start().popen
                yield Bench(site)
                server.terminate()  # so that its NATS server has left the folder
                server.wait()
        finally:
            scene.close()


def main() -> bool:
    with serving() as bench:
        return measure(bench)


if __name__ == "__main__":
    sys.exit(not main())
