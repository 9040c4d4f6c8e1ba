"""CPU time of a request with 100 issues and with 10,000. Exits 1 if one costs over twice as much.

The application is called in this process, over a real NATS server, whose own time is not counted.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import httpx
import msgspec

from machinist_cli.home import Home
from machinist_cli.wiring import open_plant
from machinist_config.settings import GitHub, Settings
from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_intake.access import Tokens
from machinist_intake.service import Intake
from machinist_intake.web import make_app

STATES = ("needs-human", "ready-for-review", "building", "queued")
PATHS = ("/", "/?q=fix", "/totals", "/api/v1/status", "/api/v1/status?q=fix", "/api/v1/jobs/job_7")


def status(n: int) -> Status:
    texts = dict.fromkeys(("issue", "run", "branch", "base_sha"), "x")
    absent = ("pull_request", "head_sha", "pushed_sha", "cause", "reason", "next_action")
    fields = (
        texts | dict.fromkeys(absent) | dict.fromkeys(("earlier_jobs", "checks", "findings"), ())
    )
    fields |= {"name": f"acme/shop#{n}", "title": f"{'Add' if n % 3 else 'Fix'} part{n}"}
    fields |= {"job": f"job_{n}", "label": f"machinist:{STATES[n % 4]}", "review": "pending"}
    fields |= {"priority": 2, "since_ms": n, "sealed_ms": 0, "repairs": n % 3, "tokens": {}}
    return msgspec.convert(fields | {"pull_request_open": False}, Status)


async def measure(folder: Path, issues: int) -> dict[str, float]:
    home = Home(folder, Settings(github=GitHub(api_url="http://127.0.0.1:9")))
    async with home.bus(None) as bus, open_plant(home, bus, "read", "unused") as plant:
        for start in range(0, issues, 100):
            numbers = range(start + 1, start + 101)
            puts = (bus.statuses.put(IssueRef("acme/shop", n), status(n)) for n in numbers)
            await asyncio.gather(*puts)
        intake = Intake(plant.reception(), plant.watch())
        app = make_app(intake, Tokens(frozendict(operator="t")), "", asyncio.Event())
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
            http.base_url, http.headers["Authorization"] = "http://here.test", "Bearer t"
            await http.get("/login?token=t")

            async def cost_ms(path: str) -> float:
                began = time.process_time()
                (await http.get(path)).raise_for_status()
                return (time.process_time() - began) * 1000

            print(f"{issues:,} issues: the first request takes {await cost_ms('/'):.0f} ms")
            return {path: median([await cost_ms(path) for _ in range(100)]) for path in PATHS}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        few, many = (asyncio.run(measure(Path(folder, str(n)), n)) for n in (100, 10_000))
    for path in PATHS:
        print(f"{path:24} {few[path]:5.2f} ms {many[path]:5.2f} ms  x{many[path] / few[path]:.2f}")
    sys.exit(any(many[path] > 2 * few[path] for path in PATHS))
