"""`machinist export`: an issue's log, byte for byte as it is stored, even if that is damaged."""

import sys
from argparse import Namespace
from pathlib import Path

from machinist_cli import target
from machinist_cli.audit.source import Source, open_source
from machinist_cli.home import Home
from machinist_cli.terminal import say
from machinist_events import chain
from machinist_events.blobs import digests_in
from machinist_events.faults import FaultError
from machinist_events.log import DamagedLogError


async def main(arguments: Namespace) -> int:
    home = Home.find()
    issue = target.named(arguments.issue, home.settings)
    async with open_source(home, issue) as source:
        sys.stdout.buffer.write(source.stored)
        sys.stdout.buffer.flush()
        try:
            events, _ = chain.follow(chain.Tip(), source.stored)
        except chain.BrokenChainError as error:
            raise DamagedLogError(issue, error) from error
        if arguments.blobs:
            await _save(source, digests_in(events), Path(arguments.blobs))
    return 0


async def _save(source: Source, digests: list[str], folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    saved = 0
    for digest in digests:
        try:
            data = await source.blob(digest)
        except FaultError as error:
            if error.fault.kind != "permanent":
                raise
            say(f"Left out: {error.fault.cause}.")
        else:
            (folder / digest).write_bytes(data)
            saved += 1
    say(f"Wrote {saved} of {len(digests)} blobs to {folder}, each under its SHA-256.")
