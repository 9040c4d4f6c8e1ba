"""A clone as `init` reads it: the files that git does not ignore. Nothing in it is ever run."""

import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from machinist_config.saved import as_saved
from machinist_events.faults import FaultError

_FILE_BYTES_MAX = 1_000_000
_GIT_TIMEOUT_S = 60
_IDLE = re.compile(r"(?:echo|printf|true|exit|cd|:)(?:\s.*)?|", re.DOTALL)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_FORGIVING = re.compile(r"\|\|\s*(?:true|:|echo\b[^;&]*|exit 0)\s*$|;\s*(?:true|exit 0)\s*$")


@dataclass(frozen=True, kw_only=True)
class Proposal:
    tool: str
    setup: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    has_tests: bool = False  # whether we saw any for `test` to run
    image: str | None = None
    env: frozendict[str, str] = frozendict()


@dataclass(frozen=True)
class Project:
    root: Path
    files: frozenset[str]

    @classmethod
    def at(cls, root: Path) -> Self:
        listed = ask_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names = (listed or "").split("\0")
        # A folder of dependencies that nobody has ignored yet holds other people's tests.
        foreign = re.compile(r"(?:^|/)(?:node_modules|\.?venv|vendor)/")
        return cls(root, frozenset(name for name in names if name and not foreign.search(name)))

    def matching(self, pattern: str) -> list[str]:
        return sorted(filter(re.compile(pattern).search, self.files))

    def text(self, name: str) -> str:
        """Empty for a file that is not there."""
        if name not in self.files or not (self.root / name).is_file():
            return ""
        with (self.root / name).open("rb") as file:
            return as_saved(file.read(_FILE_BYTES_MAX), "replace")

    def holds(self, files: str, words: str) -> bool:
        return any(re.search(words, self.text(name)) for name in self.matching(files))

    def parsed[T](self, name: str, decode: Callable[..., Any], kind: type[T], blank: str) -> T:
        try:
            value: T = decode(self.text(name) or blank, type=kind)
        except (ValueError, RecursionError) as error:
            raise FaultError(
                f"{name} cannot be read ({error})", "Correct it, then run `machinist init` again."
            ) from error
        return value


def can_fail(script: str) -> bool:
    """Whether a shell script runs something, and lets its failure through."""
    bare = _QUOTED.sub("x", script).strip()
    commands = re.split(r"&&|\|\||[;\n]", bare)
    return not (_FORGIVING.search(bare) or all(_IDLE.fullmatch(c.strip()) for c in commands))


def clone_root(given: str | None) -> Path | None:
    """The top of the clone that `--repo` names, or that we are in."""
    folder = Path(given or ".").expanduser()
    if top := ask_git(folder, "rev-parse", "--show-toplevel"):
        return Path(top)
    if given is None:
        return None
    raise FaultError(f"{folder.absolute()} is not a git clone", "Correct --repo.")


def ask_git(folder: Path, *arguments: str) -> str | None:
    """None if git has no answer, or is not there."""
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=_GIT_TIMEOUT_S)
    except OSError, subprocess.SubprocessError:
        return None
    return os.fsdecode(done.stdout).removesuffix("\n")
