"""Asks `inside.chores` for work on a site's files, which this process never opens itself."""

import asyncio
import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from machinist_events.faults import FaultError
from machinist_sandbox.backend import CHUNK_BYTES, Process, Site
from machinist_sandbox.inside.collect import BUNDLE_MAX_BYTES, TOO_LARGE
from machinist_sandbox.output import Excerpt, last_words
from machinist_sandbox.tasks import beside, finish

_TIMEOUT_S = 900
_ERRORS_MAX_BYTES = 8192

type Chore = tuple[str, ...]  # a name from `inside.chores.CHORES`, and its arguments


async def perform(site: Site, *chores: Chore, stdin: IO[bytes] | None = None) -> bytes:
    """Do the chores in order, in one process, and return what they print."""
    output, errors = Excerpt(BUNDLE_MAX_BYTES), Excerpt(_ERRORS_MAX_BYTES)
    request = json.dumps({"paths": dict(site.paths), "chores": chores})
    try:
        async with (
            asyncio.timeout(_TIMEOUT_S),
            site.chore(request, output.write, errors.write) as process,
            beside(feed(process, stdin)),
        ):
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
    with tempfile.TemporaryFile(dir=git_dir) as pack:
        await _pack(git_dir, [commit, *(f"^{old}" for old in known)], pack)
        pack.seek(0)
        await perform(site, ("receive",), *chores, stdin=pack)


async def _pack(git_dir: Path, revisions: Sequence[str], pack: IO[bytes]) -> None:
    git = await asyncio.create_subprocess_exec(
        *("git", f"--git-dir={git_dir}", "pack-objects", "--revs", "--stdout", "--quiet"),
        "--delta-base-offset",
        stdin=asyncio.subprocess.PIPE,
        stdout=pack,
        stderr=asyncio.subprocess.PIPE,
        env={"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"},
    )
    errors = b"no end after %d s" % _TIMEOUT_S
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            _, errors = await git.communicate("".join(f"{rev}\n" for rev in revisions).encode())
    except TimeoutError:
        pass
    finally:
        if git.returncode is None:
            git.kill()
            await finish(git.wait())
    if git.returncode != 0:
        raise FaultError(
            f"Commit {revisions[0]} could not be read from {git_dir}: {last_words(errors)}",
            "Check that the disk has room, and try again.",
            kind="transient",
        )


async def feed(process: Process, stdin: IO[bytes] | None) -> None:
    """Send the byte for which an `inside` program waits, and then its input."""
    await process.send(b"\n")
    while stdin and (chunk := stdin.read(CHUNK_BYTES)):
        await process.send(chunk)
    process.close_input()
