"""`machinist backup`: every log and blob, into one file. Work may go on meanwhile."""

from argparse import Namespace

from machinist_cli.audit import backup
from machinist_cli.audit.files import to_create
from machinist_cli.control_plane import require_local
from machinist_cli.home import Home
from machinist_cli.terminal import say


async def main(arguments: Namespace) -> int:
    home = require_local(Home.find())
    with to_create(arguments.file) as file:
        async with home.bus(None) as bus:
            counts = await backup.write(bus, file)
    say(f"Saved {backup.contents(counts)}. The seal key is not among them.")
    return 1 if counts["damaged"] else 0
