"""`machinist export`: an issue's log, byte for byte as it is stored."""

import sys
from argparse import Namespace

from machinist_cli import target
from machinist_cli.commands.status import unknown
from machinist_cli.home import Home


async def main(arguments: Namespace) -> int:
    home = Home.find()
    issue = target.named(arguments.issue, home.settings)
    async with home.bus(issue) as bus:
        page = await bus.log.read(issue)
    if not page.stored:
        raise unknown(issue)
    sys.stdout.buffer.write(page.stored)
    sys.stdout.buffer.flush()
    return 0
