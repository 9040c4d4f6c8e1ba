"""`machinist rebuild`: every projection, again from the logs. Work may go on meanwhile."""

from argparse import Namespace

from machinist_cli.audit.words import counted
from machinist_cli.control_plane import require_local
from machinist_cli.home import Home
from machinist_cli.terminal import complain, say
from machinist_orchestrator.rebuild import rebuild


async def main(_: Namespace) -> int:
    async with require_local(Home.find()).bus(None) as bus:
        count, damaged = await rebuild(bus)
    say(f"Rebuilt the status of {counted(count, 'issue')}.")
    for error in damaged:
        complain(str(error))
    return 1 if damaged else 0
