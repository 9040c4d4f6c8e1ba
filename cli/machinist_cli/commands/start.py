"""`machinist start`: every service in one process."""

from argparse import Namespace

from machinist_cli.server import CONTROL_PLANE, WORKERS, serve


async def main(arguments: Namespace) -> int:
    return await serve(CONTROL_PLANE + (() if arguments.no_worker else WORKERS), arguments.listen)
