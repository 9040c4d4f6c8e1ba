"""`machinist submit`: queues an issue on a control plane, and prints only the job's id."""

from argparse import Namespace

from machinist_cli import target
from machinist_cli.control_plane import ControlPlane
from machinist_cli.home import Home


async def main(arguments: Namespace) -> int:
    target.check_may_start(arguments)
    home = Home.find()
    job = {
        "prompt": arguments.prompt or f"Complete {_spelt_out(arguments, home)}",
        "repository": arguments.repo,
        "command": arguments.command,
        "model": arguments.model,
    }
    print((await ControlPlane(home).post("jobs", dict[str, str], job))["id"])
    return 0


def _spelt_out(arguments: Namespace, home: Home) -> str:
    """The server knows its repositories' names and its GitHub; only we know the clone at hand."""
    text = (arguments.issue or "").strip()
    if not text.removeprefix("#").isdecimal():
        return text
    return (
        f"#{text.removeprefix('#')}" if arguments.repo else str(target.named(text, home.settings))
    )
