"""CPU time of a request with 100 issues and with 10,000. Exits 1 if one costs over twice as much.

The application is called in this process, over a real NATS server, whose own time is not counted.
"""

import asyncio
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

import httpx
import msgspec

from benchmarks.timing import judge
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


@asynccontextmanager
async def console(folder: Path, issues: int) -> AsyncIterator[httpx.AsyncClient]:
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
            print(f"{issues:,} issues: the first request takes {await cost_ms(http, '/'):.0f} ms")
            yield http


async def cost_ms(http: httpx.AsyncClient, path: str) -> float:
    began = time.process_time()
    (await http.get(path)).raise_for_status()
    return (time.process_time() - began) * 1000


async def measure(folder: Path) -> bool:
    """The two take turns, so that a slow moment of the machine is shared."""
    verdicts = []
    async with console(folder / "few", 100) as few, console(folder / "many", 10_000) as many:
        for path in PATHS:
            turns = [(await cost_ms(few, path), await cost_ms(many, path)) for _ in range(100)]
            few_ms, many_ms = map(median, zip(*turns, strict=True))
            detail = f"{many_ms:.1f} ms and {few_ms:.1f} ms"
            verdicts.append(judge(f"{path}: 10,000 issues over 100", many_ms / few_ms, 2, detail))
    return all(verdicts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(measure(Path(folder))))
