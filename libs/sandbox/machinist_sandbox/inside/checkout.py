"""Puts commits' files in place, and keeps what `setup` made apart from them."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from machinist_sandbox.inside.copying import copy_tree, workers
from machinist_sandbox.inside.exchange import erase
from machinist_sandbox.inside.tree import EMAIL, LOOSE_STAT, NAME, Tree

# Package managers check what they take from these, so an earlier commit's are safe to start from.
_DOWNLOADS = (
    ".cache/pip/http-v2",
    ".cache/pypoetry/artifacts",
    ".cache/uv",
    ".cache/yarn",
    ".cargo/registry/cache",
    ".gradle/caches/modules-2",
    ".local/share/pnpm/store",
    ".npm/_cacache",
    "go/pkg/mod/cache/download",
)
_CHUNK_BYTES = 1024 * 1024
_COMMANDS_CONFIG = f"""\
[core]
\trepositoryformatversion = 0
\tcheckStat = minimal
\ttrustCtime = false
[user]
\tname = {NAME}
\temail = {EMAIL}
[gc]
\tauto = 0
"""


def receive(tree: Tree, name: str, size: str) -> None:
    """Store the next bytes of standard input as a pack, or its index, that trusted git has made."""
    _init(tree.notes)
    left = int(size)
    with (tree.notes / "objects/pack" / name).open("wb") as file:
        while left and (chunk := sys.stdin.buffer.read(min(left, _CHUNK_BYTES))):
            left -= file.write(chunk)
    if left:
        sys.exit(f"{name} ended early")


def check_out(tree: Tree, commit: str) -> None:
    tree.git("-c", f"checkout.workers={workers()}", "read-tree", "--reset", "-u", commit)
    tree.remember({})
    _settle(tree, commit)


def copy(tree: Tree) -> None:
    if not any(tree.files.iterdir()):  # or the backend has brought them
        copy_tree(tree.paths["seed-files"], tree.files)
    copy_notes(tree.paths["history"], tree.notes, str(tree.paths["history"]))


def copy_notes(history: Path, notes: Path, lender: str) -> None:
    """`lender` is the history as git will see it."""
    _init(notes)
    (notes / "objects/info/alternates").write_text(f"{lender}/objects\n")
    for name in ("HEAD", "index", "residue.json"):
        (history / name).copy(notes / name, preserve_metadata=True)


def copy_home(tree: Tree) -> None:
    copy_tree(tree.paths["seed-home"], tree.paths["home"])


def copy_downloads(tree: Tree) -> None:
    for folder in _DOWNLOADS:
        source = tree.paths["seed-home"] / folder
        if source.is_dir() and source.resolve() == source:
            copy_tree(source, tree.paths["home"] / folder)


def survey(tree: Tree) -> None:
    """Note everything that differs from the commit as `setup`'s doing."""
    tree.remember(tree.edited(*LOOSE_STAT) | _untracked(tree))


def survey_again(tree: Tree) -> None:
    """The same after the head's `setup`, which may hide its edits. Print the paths that are new."""
    before, residue = tree.recall(), tree.edited() | _untracked(tree)
    tree.remember(residue)
    json.dump([path for path, mark in residue.items() if before.get(path) != mark], sys.stdout)


def revert(tree: Tree) -> None:
    """Undo `setup`'s doing on the paths that standard input lists."""
    residue = tree.recall()
    marks = {path: residue.pop(path) for path in json.load(sys.stdin) if path in residue}
    erase(*(tree.files / path for path, mark in marks.items() if not mark))
    _restore(tree, (path for path, mark in marks.items() if mark))
    tree.remember(residue)


def advance(tree: Tree, commit: str) -> None:
    """Go to another commit when nothing but `setup` has run here."""
    if commit != _head(tree):
        changed = _move(tree, commit)
        if residue := tree.recall():
            kept = {path: mark for path, mark in residue.items() if mark and path not in changed}
            tree.remember(kept | _untracked(tree))


def switch(tree: Tree, commit: str) -> None:
    residue = tree.recall()
    _restore(tree, (path for path, mark in tree.edited().items() if residue.get(path) != mark))
    _move(tree, commit)


def scrub(tree: Tree) -> None:
    """Leave a fresh checkout of the current commit."""
    _restore(tree, tree.edited())
    untracked = tree.names("ls-files", "--others", "--directory")
    erase(tree.files / ".git", *(tree.files / path for path in untracked))
    _settle(tree, _head(tree))


def _move(tree: Tree, commit: str) -> set[str]:
    """Rewrite the files in which the two commits differ, and name them."""
    changed = set(tree.names("diff-tree", "-r", "--name-only", "HEAD", commit))
    before = {path: _modified_s(tree.files / path) for path in changed}
    tree.git(*LOOSE_STAT, "read-tree", "--reset", "-u", "HEAD", commit)
    if any(Path(path).name == ".gitattributes" for path in changed):
        residue = tree.recall()
        others = [path for path in tree.names("ls-files") if path not in residue]
        tree.git("read-tree", commit)  # or git would skip the files that it knows to be untouched
        _restore(tree, others)
    for path, old_s in before.items():
        # Python and pytest reuse their bytecode while a file's size and second stay the same.
        if old_s and 0 < _modified_s(tree.files / path) <= old_s:
            os.utime(tree.files / path, (old_s + 1, old_s + 1))
    _settle(tree, commit)
    return changed


def _modified_s(path: Path) -> int:
    """0 unless this is a regular file that no link leads to."""
    with suppress(OSError):
        if path.is_file() and path.resolve() == path:
            return int(path.stat().st_mtime)
    return 0


def _restore(tree: Tree, paths: Iterable[str]) -> None:
    tree.git("checkout-index", "--force", "-u", "-z", "--stdin", paths=paths)


def _untracked(tree: Tree) -> dict[str, str]:
    listed = tree.names("ls-files", "--others", "--directory", "--no-empty-directory")
    return {path.removesuffix("/"): "" for path in listed}


def _head(tree: Tree) -> str:
    return (tree.notes / "HEAD").read_text().strip()


def _settle(tree: Tree, commit: str) -> None:
    """Point both git directories at the commit. In the commands' own, no link is followed."""
    (tree.notes / "HEAD").write_text(f"{commit}\n")
    own = tree.files / ".git"
    if not own.is_dir(follow_symlinks=False):
        erase(own)
        (own / "objects/info").mkdir(parents=True)
        (own / "hooks").mkdir()
        (own / "config").write_text(_COMMANDS_CONFIG)
        lenders = "".join(f"{tree.paths[slot]}/objects\n" for slot in ("history", "notes"))
        (own / "objects/info/alternates").write_text(lenders)
    erase(*(own / name for name in ("HEAD", "index", "packed-refs", "refs")))
    (own / "refs/heads").mkdir(parents=True)
    (own / "refs/heads/work").write_text(f"{commit}\n")
    (own / "HEAD").write_text("ref: refs/heads/work\n")
    (tree.notes / "index").copy(own / "index", preserve_metadata=True)


def _init(notes: Path) -> None:
    if not (notes / "HEAD").exists():
        (notes / "objects/info").mkdir(parents=True)
        (notes / "objects/pack").mkdir()
        (notes / "refs").mkdir()
        (notes / "HEAD").write_text("ref: refs/heads/work\n")
