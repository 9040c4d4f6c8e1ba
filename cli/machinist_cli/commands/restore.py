"""`machinist restore`: a backup's logs and blobs, and then the projections."""

from argparse import Namespace

from machinist_cli.audit import backup
from machinist_cli.audit.files import to_read
from machinist_cli.audit.words import counted
from machinist_cli.control_plane import require_local
from machinist_cli.home import Home
from machinist_cli.terminal import complain, say
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_orchestrator.rebuild import rebuild

_ANY_ISSUE = IssueRef("any/any", 1)


async def main(arguments: Namespace) -> int:
    with to_read(arguments.file, "Give a file from `machinist backup`.") as file:
        async with (home := require_local(Home.find())).bus(None) as bus:
            if await bus.desk.is_attended(_ANY_ISSUE):  # it would act on half a log
                raise FaultError("An orchestrator is running", "Stop the services, then restore.")
            with home.restoring():
                counts = await backup.restore(bus, file)
                await rebuild(bus)
    say(f"Restored {backup.contents(counts)}.")
    if counts["conflicts"]:
        left = counted(counts["conflicts"], "log")
        complain(f"{left} could not be restored. Restore into an empty store.")
    return 1 if counts["conflicts"] else 0
