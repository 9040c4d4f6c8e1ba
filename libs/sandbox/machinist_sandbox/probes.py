"""Questions put to a sandbox, in scripts that need nothing but `sh`."""

import platform as host
import sys

from machinist_events.faults import FaultError
from machinist_sandbox.backend import Runtime
from machinist_sandbox.contract import Command, Outcome, Platform
from machinist_sandbox.output import last_words

_TIMEOUT_S = 60
_FIND = """
case $1 in */*) test -f "$1" && test -x "$1"; exit;; esac
set -f; IFS=:
for folder in $PATH; do test -f "$folder/$1" && test -x "$folder/$1" && exit; done
exit 1
"""
_LIBRARIES = """
for file in /lib/ld-musl-* /lib/*-linux-gnu/libc.so.6 /lib64/libc.so.6 /usr/lib/libc.so.6; do
    if test -e "$file"; then echo "$file"; fi
done
"""

PLATFORM = Command(argv=["/bin/sh", "-c", _LIBRARIES], timeout_s=_TIMEOUT_S)


def finding(program: str) -> Command:
    return Command(argv=["/bin/sh", "-c", _FIND, "sh", program], timeout_s=_TIMEOUT_S)


def platform(outcome: Outcome, image: str, runtime: Runtime) -> Platform:
    if outcome.exit_code != 0:
        where = f"the image {image}" if runtime.image else "the sandbox"
        raise FaultError(
            f"/bin/sh does not run in {where}: {last_words(outcome.stderr)}",
            "Use an image that has a shell and is built for this machine.",
        )
    is_arm = (runtime.machine or host.machine()) in ("arm64", "aarch64")
    if runtime.image is None and sys.platform == "darwin":
        return Platform("darwin", "arm64" if is_arm else "x64", None)
    # A glibc system may have musl's loader too, for cross-compiling.
    is_musl = b"ld-musl" in outcome.stdout and b"libc.so.6" not in outcome.stdout
    return Platform("linux", "arm64" if is_arm else "x64", "musl" if is_musl else "glibc")
