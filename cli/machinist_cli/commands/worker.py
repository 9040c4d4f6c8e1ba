"""`machinist worker start`: an agent-runner and a gate, for the control plane on our NATS."""

from argparse import Namespace

from machinist_cli.server import WORKERS, serve


async def main(_: Namespace) -> int:
    return await serve(WORKERS)
