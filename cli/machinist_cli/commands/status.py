"""`machinist status`: one issue, folded from its log, or the projection's table of all."""

import json
from argparse import Namespace

import msgspec

from machinist_cli import target
from machinist_cli.follow import Follower
from machinist_cli.home import Home
from machinist_cli.report import print_status, print_table
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.status import Status


async def main(arguments: Namespace) -> int:
    home = Home.find()
    if arguments.issue is not None:
        status = await _one(home, target.named(arguments.issue, home.settings))
        _print_json(status) if arguments.json else print_status(status)
        return 0
    async with home.bus(None) as bus:
        statuses = await bus.statuses.all()
    if arguments.json:
        _print_json(list(statuses.values()))
    elif statuses:
        print_table(statuses)
    else:
        say("No issue has been run yet. Start one with `machinist run ISSUE`.")
    return 0


def unknown(issue: IssueRef) -> FaultError:
    return FaultError(
        f"This home has no record of {issue}", "Run it first, or check MACHINIST_HOME."
    )


async def _one(home: Home, issue: IssueRef) -> Status:
    async with home.bus(issue) as bus:
        run = await Follower(bus, issue).catch_up()
    if run is None:
        raise unknown(issue)
    return Status.of(run)


def _print_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))  # in ASCII, so without control codes
