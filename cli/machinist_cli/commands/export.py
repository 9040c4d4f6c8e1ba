"""`machinist export`: an issue's log, byte for byte as it is stored, even if that is damaged."""

import sys
from argparse import Namespace
from pathlib import Path

from machinist_cli import target
from machinist_cli.audit.files import to_fill
from machinist_cli.audit.source import Source, open_source
from machinist_cli.audit.words import counted
from machinist_cli.home import Home
from machinist_cli.terminal import complain, say
from machinist_events.faults import FaultError
from machinist_orchestrator.audit.export import entries_of, known_events
from machinist_orchestrator.audit.verify import MismatchError, check_chain
lazy from machinist_events.blobs import MissingBlobError, digests_in
lazy from machinist_events.log import DamagedLogError


async def main(arguments: Namespace) -> int:
    home = Home.find()
    issue = target.named(arguments.issue, home.settings)
    faults: list[FaultError] = []
    async with open_source(home, issue) as source:
        folder = None if arguments.blobs is None else to_fill(arguments.blobs)
        sys.stdout.buffer.write(source.stored)
        sys.stdout.buffer.flush()
        entries = entries_of(source.stored)
        if folder:
            faults += await _save(source, digests_in(known_events(entries)), folder)
    try:
        check_chain(entries)
    except MismatchError as error:
        faults.append(DamagedLogError(issue, error))
    else:
        faults += [source.damage] if source.damage else []
    for fault in faults:
        complain(str(fault))
    return 1 if faults else 0


async def _save(source: Source, digests: list[str], folder: Path) -> list[FaultError]:
    """Returns what is wrong with each blob that should be there. To have expired is no fault."""
    faults, expired = [], 0
    for digest in digests:
        try:
            (folder / digest).write_bytes(await source.blob(digest))
        except MissingBlobError:
            expired += 1
        except FaultError as error:
            if error.fault.kind != "permanent":
                raise
            faults.append(error)
    saved = f"{len(digests) - expired - len(faults)} of {counted(len(digests), 'blob')}"
    say(f"Wrote {saved} to {folder}, each under its SHA-256.")
    if expired:
        say(f"Left out {expired}: missing, or older than audit.blob_retention.")
    return faults
