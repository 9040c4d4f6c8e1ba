"""`machinist export`: an issue's log, byte for byte as it is stored."""

import sys
from argparse import Namespace

from machinist_cli import target
from machinist_cli.control_plane import ControlPlane, is_remote, path_of
from machinist_cli.home import Home
from machinist_events.faults import NoRecordError


async def main(arguments: Namespace) -> int:
    home = Home.find()
    issue = target.named(arguments.issue, home.settings)
    if is_remote(home):
        stored = await ControlPlane(home).call("GET", f"{path_of(issue)}/events")
    else:
        async with home.bus(issue) as bus:
            stored = (await bus.log.read(issue)).stored
    if not stored:
        raise NoRecordError(issue)
    sys.stdout.buffer.write(stored)
    sys.stdout.buffer.flush()
    return 0
