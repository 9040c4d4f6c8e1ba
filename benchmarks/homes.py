"""A small home and a large one, for timing commands and routes on both."""

import asyncio
import random
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import replace
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from machinist_cli.home import Home
from machinist_config.settings import Settings
from machinist_events import schema as ev
from machinist_events.board import Receipt
from machinist_events.bus import Bus
from machinist_events.issue import IssueRef, Remark, Revision
from machinist_events.log import Position
from machinist_events.status import Status
from machinist_events.steps import Change, Provenance
from machinist_orchestrator.rebuild import rebuild
from machinist_testkit.github.fake import FakeGitHub
from tests.audit.logs import stored
from tests.core.table import ISSUE, Table, assigned, raised
from tests.sandbox.harness import Repository
from tests.scene import Scene

LONG, HEAVY = IssueRef("acme/shop", 1), IssueRef("acme/shop", 2)


@dataclass(frozen=True)
class Size:
    assignments: int  # of the issue LONG; each is 47 events
    files: int  # of 10 kB, in the change of the issue HEAVY
    transcript_bytes: int  # of the step that made that change
    logs: int
    statuses: int


SMALL, LARGE = Size(1, 1, 10_000, 3, 100), Size(100, 3_000, 30_000_000, 300, 10_000)


def job_of(number: int) -> str:
    return f"job_{number:024x}"


@contextmanager
def filled(size: Size) -> Iterator[Scene]:
    with FakeGitHub() as github, tempfile.TemporaryDirectory() as folder:
        scene = Scene(github, Path(folder), "bubblewrap")
        try:
            asyncio.run(_fill(scene.home, size))
            yield scene
        finally:
            scene.close()


async def _fill(home: Path, size: Size) -> None:
    async with Home(home, Settings()).bus(None) as bus:
        tables = [_long(size), await _heavy(size, home, bus)]
        tables += (_begun(number).play() for number in range(3, size.logs + 1))
        for some in batched(tables, 50, strict=False):
            logs = {table.run.issue.ref: stored(table) for table in some}
            await asyncio.gather(*(bus.log.restore(i, Position(), log) for i, log in logs.items()))
        await rebuild(bus)
        usual = replace(Status.of(tables[-1].run), pull_request_open=False)
        for numbers in batched(range(size.logs + 1, size.statuses + 1), 100, strict=False):
            await asyncio.gather(*(_list(bus, usual, number) for number in numbers))


async def _list(bus: Bus, usual: Status, number: int) -> None:
    issue, job = IssueRef("acme/shop", number), job_of(number)
    status = replace(usual, name=str(issue), title=f"Fix part{number}", job=job, since_ms=number)
    await bus.statuses.put(issue, status)
    await bus.receipts.put(issue, Receipt(status.milestone))


def _begun(number: int, **assignment: str) -> Table:
    table = Table()
    table.assign(issue=replace(ISSUE, number=number), **assignment)
    return table


def _long(size: Size) -> Table:
    """Each assignment brings a remark, a finding and a repair."""
    table = assigned().play()
    table.inputs_left = 100 * size.assignments
    for number in range(1, size.assignments):
        table.assign(remarks=(Remark(id=str(number), author="maintainer", body="More. " * 100),))
        table.finish("fixer")
        table.play(until="fixer", tests=raised()).play()
    return table


async def _heavy(size: Size, home: Path, bus: Bus) -> Table:
    def text(size_bytes: int) -> str:
        return chance.randbytes(size_bytes // 2).hex("\n", 32)

    chance, mirror = random.Random(0), home / "git/acme/shop.git"
    mirror.mkdir(parents=True)
    git = Repository(mirror)
    base = git.commit({"readme": "hello\n"})
    head = git.commit({f"part{n % 50}/{n}.txt": text(10_000) for n in range(size.files)}, base)
    made = Provenance(transcript=await bus.blobs.put(text(size.transcript_bytes).encode()))
    table = _begun(HEAVY.number, base_sha=base).play(until="implementer")
    change = Change("Done.", Revision(head, base))
    table.tell(ev.StepSucceeded(**table.report("implementer"), result=change, provenance=made))
    return table.play()
