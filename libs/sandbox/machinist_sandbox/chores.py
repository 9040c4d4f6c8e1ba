"""Asks `inside.chores` for work on a site's files, which this process never opens itself."""

import asyncio
import json
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from machinist_events.faults import FaultError
from machinist_events.tasks import beside
from machinist_git.command import Git
from machinist_git.objects import Objects
from machinist_sandbox.backend import CHUNK_BYTES, Chore, Process, Site
from machinist_sandbox.inside.collect import BUNDLE_MAX_BYTES, TOO_LARGE
from machinist_sandbox.output import Excerpt, last_words

_TIMEOUT_S = 900
_ERRORS_MAX_BYTES = 8192


async def perform(
    site: Site, *chores: Chore, stdin: Sequence[IO[bytes]] = (), cue: asyncio.Event | None = None
) -> bytes:
    """Do the chores in order, in one process, and return what they print.

    With a `cue`, the process starts now, and touches nothing until that is set.
    """
    if not chores:
        return b""
    output, errors = Excerpt(BUNDLE_MAX_BYTES), Excerpt(_ERRORS_MAX_BYTES)
    request = json.dumps({"paths": dict(site.paths), "chores": chores})
    try:
        async with (
            asyncio.timeout(None if cue else _TIMEOUT_S),
            site.chore(request, output.write, errors.write) as process,
        ):
            if cue:
                await cue.wait()
            async with asyncio.timeout(_TIMEOUT_S), beside(feed(process, *stdin)):
                exit_code = await process.wait()
    except TimeoutError:
        exit_code = None
        errors.write(b"no end after %d s" % _TIMEOUT_S)
    if exit_code == TOO_LARGE:
        raise FaultError(
            f"The change is larger than {BUNDLE_MAX_BYTES >> 20} MB.",
            "List generated files in .gitignore, or split the issue.",
        )
    if exit_code != 0:
        raise FaultError(
            f"Work on the sandbox's checkout failed: {last_words(bytes(errors), 500)}",
            "Check that the disk has room, and that sandbox.helper_image has Python 3.15 and git.",
            kind="transient",
        )
    return bytes(output)


async def deliver(
    site: Site, git_dir: Path, commit: str, known: Sequence[str], *chores: Chore
) -> None:
    """Send a commit's objects, less those of the `known` commits, and then do the chores."""
    if commit in known:
        await perform(site, *chores)
        return
    with ExitStack() as opened:
        files = await _pack(git_dir, [commit, *(f"^{old}" for old in known)], opened)
        receipts = [
            ("receive", Path(file.name).name, str(os.fstat(file.fileno()).st_size))
            for file in files
        ]
        await perform(site, *receipts, *chores, stdin=files)


async def _pack(git_dir: Path, revisions: Sequence[str], opened: ExitStack) -> list[IO[bytes]]:
    """A pack and its index, which costs little here and as much as a clone anywhere else."""
    trusted = Objects(Git(git_dir, frozendict({"core.fsync": "none"})))
    wanted = "".join(f"{revision}\n" for revision in revisions).encode()
    async with trusted.quarantine() as scratch:
        folder = Path(scratch.git.env["GIT_OBJECT_DIRECTORY"])
        options = ("--revs", "--quiet", "--delta-base-offset")
        await scratch.git("pack-objects", *options, f"{folder}/pack", stdin=wanted)
        return [opened.enter_context(path.open("rb")) for path in folder.glob("pack-*")]


async def feed(process: Process, *stdin: IO[bytes] | None) -> None:
    """Send the byte for which an `inside` program waits, and then its input."""
    await process.send(b"\n")
    for file in filter(None, stdin):
        while chunk := file.read(CHUNK_BYTES):
            await process.send(chunk)
    process.close_input()
