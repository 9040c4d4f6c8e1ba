"""Writes a folder to standard output, or fills one from standard input, as `cp -a` would."""

import shutil
import subprocess
import sys
from compression import zstd

_CHUNK_BYTES = 1024 * 1024


def main() -> None:
    direction, folder = sys.argv[1:]
    sys.stdin.buffer.read(1)  # as in `chores.main`
    tar = ["tar", "--directory", folder, "--numeric-owner"]
    if direction == "pack":
        # The POSIX format keeps the nanoseconds by which git and build tools know a file.
        tar += ["--create", "--format=posix", "--sparse", "."]
        with (
            subprocess.Popen(tar, stdout=subprocess.PIPE) as process,
            zstd.open(sys.stdout.buffer, "wb", level=1) as packed,
        ):
            assert process.stdout
            shutil.copyfileobj(process.stdout, packed, _CHUNK_BYTES)
    else:
        tar += ["--extract", "--preserve-permissions", "--warning=no-timestamp"]
        with (
            subprocess.Popen(tar, stdin=subprocess.PIPE) as process,
            zstd.open(sys.stdin.buffer) as packed,
        ):
            assert process.stdin
            shutil.copyfileobj(packed, process.stdin, _CHUNK_BYTES)
    sys.exit(process.returncode)
