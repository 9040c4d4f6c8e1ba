"""`machinist serve SERVICE`: one service in a process of its own."""

from argparse import Namespace

from machinist_cli.server import serve


async def main(arguments: Namespace) -> int:
    return await serve([arguments.service], arguments.listen)
