"""Talks with the user, at a terminal or through a pipe. Standard output is left for the result."""

import asyncio
import os
import shlex
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from machinist_cli.spec.draft import clean
from machinist_events.faults import FaultError

_LINE_BYTES_MAX = 20_000


def show(text: str) -> None:
    print(f"\n{clean(text).strip()}", file=sys.stderr, flush=True)


async def ask(prompt: str) -> str:
    """One line of input. Raises `EOFError` at its end."""
    print(prompt, end=" ", file=sys.stderr, flush=True)
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()
    # Python would wait at exit for a pool's thread, and so for a line that may never come.
    threading.Thread(target=lambda: line.set_result(_read_line()), daemon=True).start()
    data = b""
    try:
        data = await asyncio.wrap_future(line)
    finally:
        if not (data and os.isatty(0)):
            print(file=sys.stderr)  # no echo has ended the prompt's line
    if not data:
        raise EOFError
    if len(data) > _LINE_BYTES_MAX:
        raise FaultError(f"The answer is over {_LINE_BYTES_MAX:,} bytes", "Shorten it.")
    return clean(data.decode(errors="replace")).strip()


async def edit(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    stdin = None if os.isatty(0) else subprocess.DEVNULL  # piped answers are not the editor's
    try:
        process = await asyncio.create_subprocess_exec(
            *shlex.split(editor), path, stdin=stdin, stdout=sys.stderr
        )
    except (OSError, ValueError) as error:
        raise FaultError(f"Cannot start {editor!r} ({error})", "Set VISUAL or EDITOR.") from error
    try:
        code = await process.wait()
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
    if code:
        raise FaultError(f"{editor!r} exited with code {code}", "Check the draft before filing it.")


def _read_line() -> bytes:
    # Unbuffered, so that no lock is held at exit and nothing is read ahead.
    if sys.stdin:
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stdin:
            return stdin.readline(_LINE_BYTES_MAX + 1)
    return b""
