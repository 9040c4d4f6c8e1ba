"""`machinist status`: one issue, folded from its log, or the projection's table of all."""

import re
from argparse import Namespace

import msgspec

from machinist_cli import target
from machinist_cli.control_plane import ControlPlane, is_remote, path_of
from machinist_cli.home import Home
from machinist_cli.report import print_json, print_status, print_table
from machinist_cli.terminal import say
from machinist_events.faults import NoRecordError
from machinist_events.status import Status
lazy from machinist_cli.follow import Follower
lazy from machinist_events.snapshot import all_by_way_of


class _Page(msgspec.Struct):
    issues: list[Status]
    next: int | None


async def main(arguments: Namespace) -> int:
    home = Home.find()
    found = await (_all(home) if arguments.issue is None else _one(home, arguments.issue.strip()))
    if arguments.json:
        print_json(found)
    elif isinstance(found, Status):
        print_status(found)
    elif found:
        print_table(found)
    else:
        say("No issue has been run yet. Start one with `machinist run ISSUE`.")
    return 0


async def _all(home: Home) -> list[Status]:
    if is_remote(home):
        page, statuses = _Page([], 0), dict[str, Status]()
        while page.next is not None:
            page = await ControlPlane(home).get(f"status?limit=1000&offset={page.next}", _Page)
            statuses |= {each.name: each for each in page.issues}
        return list(statuses.values())
    async with home.bus(None) as bus:
        return list((await all_by_way_of(home.path / "statuses.cache", bus.statuses)).values())


async def _one(home: Home, name: str) -> Status:
    if re.fullmatch(r"job_[0-9a-f]+", job := name.lower()):
        if is_remote(home):
            return await ControlPlane(home).get(f"jobs/{job}", Status)
        return Status.of_job(job, await _all(home))
    issue = target.named(name, home.settings)
    if is_remote(home):
        return await ControlPlane(home).get(path_of(issue), Status)
    async with home.bus(issue) as bus:
        run = await Follower(bus, issue).catch_up()
    if run is None:
        raise NoRecordError(issue)
    return Status.of(run)
