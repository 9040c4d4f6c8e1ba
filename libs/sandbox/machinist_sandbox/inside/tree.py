"""A checkout as trusted git sees it.

Git's directory is `notes`, which no command can write, and never the checkout's own `.git`. So no
hook, filter or monitor is defined. Only plumbing is used: `git add` and `git status` would start
git inside nested repositories, under their configuration.
"""

import json
import os
import stat
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
lazy import hashlib

from machinist_sandbox.inside.exchange import erase

FOLDER = "folder"
ABSENT = "absent"
NAME, EMAIL = "Machinist", "machinist@localhost"
# Size and time survive a copy. They show what `setup` changed, but an agent can keep both.
LOOSE_STAT = ("-c", "core.checkStat=minimal", "-c", "core.trustCtime=false")


class Tree:
    def __init__(self, paths: Mapping[str, str]) -> None:
        self.paths = {slot: Path(path) for slot, path in paths.items()}
        self.files = self.paths["files"]
        self.notes = self.paths["notes"]
        self.env = {
            "PATH": os.environ["PATH"],
            "GIT_DIR": str(self.notes),
            "GIT_WORK_TREE": str(self.files),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
        }

    def git(self, *args: str, paths: Iterable[str] = ()) -> str:
        """Run git with `paths` on its standard input. File names survive whatever their bytes."""
        listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        done = subprocess.run(
            ["git", *args], input=listed, cwd=self.files, env=self.env, capture_output=True
        )
        if done.returncode:
            sys.stderr.buffer.write(done.stderr)
            raise subprocess.CalledProcessError(done.returncode, ["git", *args])
        return os.fsdecode(done.stdout).removesuffix("\n")

    def names(self, *args: str) -> list[str]:
        return self.git(*args, "-z").split("\0")[:-1]

    def edited(self, *options: str) -> dict[str, str]:
        """The tracked paths that differ from a fresh checkout, with their fingerprints."""
        self.git(*options, "update-index", "-q", "--ignore-submodules", "--refresh")
        listing = self.names(*options, "diff-files", "--name-status", "--ignore-submodules=dirty")
        suspects = {
            path: ABSENT if status == "D" else fingerprint(self.files / path)
            for status, path in zip(listing[::2], listing[1::2], strict=True)
        }
        # A file that was committed against its own `eol` or `text` attribute always looks edited.
        present = [path for path, mark in suspects.items() if mark not in (ABSENT, FOLDER)]
        if not present:
            return suspects
        fresh = self.notes / "fresh"
        self.git("checkout-index", "--force", f"--prefix={fresh}/", "-z", "--stdin", paths=present)
        same = {path for path in present if fingerprint(fresh / path) == suspects[path]}
        erase(fresh)
        return {path: mark for path, mark in suspects.items() if path not in same}

    def recall(self) -> dict[str, str]:
        """What `setup` did: a fingerprint for a tracked path, and "" for an untracked one."""
        residue: dict[str, str] = json.loads((self.notes / "residue.json").read_bytes())
        return residue

    def remember(self, residue: Mapping[str, str]) -> None:
        (self.notes / "residue.json").write_text(json.dumps(residue))


def fingerprint(path: Path) -> str:
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return f"link {path.readlink()}"
    if stat.S_ISDIR(mode):
        return FOLDER
    if not stat.S_ISREG(mode):
        return ABSENT  # git has no way to hold a pipe or a socket
    with path.open("rb") as file:
        return f"{mode & stat.S_IXUSR} {hashlib.file_digest(file, 'sha256').hexdigest()}"
