"""Turns what an agent left in a checkout into one commit. Its own commits are never read."""

import subprocess
import sys
from pathlib import Path

from machinist_sandbox.inside.tree import ABSENT, EMAIL, NAME, Tree

BUNDLE_MAX_BYTES = 100 * 1024 * 1024
TOO_LARGE = 77  # an exit code
_UNPACKED_MAX_BYTES = 10 * BUNDLE_MAX_BYTES
_REF = "refs/heads/work"


def collect(tree: Tree, parent: str) -> None:
    """Print a bundle."""
    # A scratch index, so that this can be done again after more commands, or before a switch.
    scratch = tree.notes / "index.scratch"
    (tree.notes / "index").copy(scratch, preserve_metadata=True)
    tree.env["GIT_INDEX_FILE"] = str(scratch)
    _stage(tree, parent)
    identity = ("-c", f"user.name={NAME}", "-c", f"user.email={EMAIL}")
    commit = tree.git(*identity, "commit-tree", "-p", parent, "-m", "Work", tree.git("write-tree"))
    tree.git("update-ref", _REF, commit)
    bundle = tree.notes / "work.bundle"
    # A file's nearest neighbour is its old version. Trying nine more gains little, and slowly.
    tree.git("-c", "pack.window=1", "bundle", "create", "--quiet", str(bundle), _REF, f"^{parent}")
    if bundle.stat().st_size > BUNDLE_MAX_BYTES:
        sys.exit(TOO_LARGE)
    sys.stdout.buffer.write(bundle.read_bytes())


def _stage(tree: Tree, parent: str) -> None:
    residue = tree.recall()
    edited = {path: mark for path, mark in tree.edited().items() if residue.get(path) != mark}
    gone = [path for path, mark in edited.items() if mark == ABSENT]
    if gone:
        tree.git("update-index", "--force-remove", "-z", "--stdin", paths=gone)
    leftovers = {path for path, mark in residue.items() if not mark}
    added = [
        path
        for path in tree.names("ls-files", "--others", "--exclude-standard")
        if leftovers.isdisjoint(map(str, (Path(path), *Path(path).parents)))
    ]
    files = [path for path, mark in edited.items() if mark != ABSENT]
    files += [path for path in added if not path.endswith("/")]
    if sum((tree.files / path).lstat().st_size for path in files) > _UNPACKED_MAX_BYTES:
        sys.exit(TOO_LARGE)
    add = ("update-index", "--add", "--replace")
    tree.git(*add, "-z", "--stdin", paths=files)
    for nested in (path.removesuffix("/") for path in added if path.endswith("/")):
        try:
            tree.git(*add, "--", nested)
        except subprocess.CalledProcessError:
            # It has no commit to point at, yet the checks before a push must get to see it.
            tree.git(*add, "--cacheinfo", "160000", parent, nested)
