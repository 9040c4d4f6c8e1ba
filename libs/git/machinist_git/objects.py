"""Reading and making commits, with no work tree. Paths keep their bytes, as `os.fsdecode` does."""

import io
import os
import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from copy import replace
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

from async_lru import alru_cache
from msgspec import Struct

from machinist_events.faults import FaultError
from machinist_events.issue import Revision
from machinist_git.command import Git, GitError

ABSENT, GITLINK = "000000", "160000"
REPAIR_TRAILER = "Machinist-Repair"
_NO_OBJECT = "0" * 40
_DIFFS_MAX = 16


class Entry(Struct, frozen=True, gc=False):
    mode: str
    sha: str

    @property
    def is_blob(self) -> bool:
        return self.mode not in (ABSENT, GITLINK)


@dataclass(frozen=True)
class Delta:
    path: str
    old: Entry
    new: Entry


@dataclass(frozen=True)
class Merge:
    tree: str
    conflicts: tuple[str, ...]


@dataclass(frozen=True)
class Objects:
    git: Git

    async def missing(self, *shas: str) -> list[str]:
        rows = (await self.git.word("cat-file", "--batch-check", stdin=_lines(shas))).splitlines()
        return [sha for sha in dict.fromkeys(shas) if f"{sha} missing" in rows]

    async def merge_base(self, one: str, other: str) -> str:
        try:
            return await self.git.word("merge-base", one, other)
        except GitError as error:
            if error.output:
                raise
            raise FaultError(
                f"The commits {one[:7]} and {other[:7]} have no history in common",
                "If the base branch was replaced, delete the issue's branch to start afresh.",
            ) from error

    async def listing(self, commit: str, *paths: str, deep: bool = False) -> dict[str, Entry]:
        options = ("-z", "-r") if deep else ("-z",)
        output = os.fsdecode(await self.git.fact("ls-tree", *options, commit, "--", *paths))
        rows = (row.split("\t", 1) for row in output.split("\0")[:-1])
        return {path: Entry(*about.split()[::2]) for about, path in rows}

    async def deltas(self, old: str, new: str) -> list[Delta]:
        output = await self.git.fact("diff-tree", "-r", "-z", "--no-renames", "--raw", old, new)
        deltas = []
        for about, path in batched(output.split(b"\0")[:-1], 2, strict=True):
            old_mode, new_mode, old_sha, new_sha, _ = about[1:].decode().split()
            deltas.append(
                Delta(os.fsdecode(path), Entry(old_mode, old_sha), Entry(new_mode, new_sha))
            )
        return deltas

    @alru_cache(_DIFFS_MAX)  # every judge of a commit asks for the same
    async def diff(self, old: str, new: str, bytes_max: int) -> tuple[bytes, int]:
        """The start of the patch, and the size of all of it, which is never held in memory."""
        options = ("--no-ext-diff", "--no-textconv", "--find-renames", "--patch-with-stat")
        with tempfile.NamedTemporaryFile(dir=self.git.git_dir) as patch:
            await self.git("diff", *options, f"--output={patch.name}", old, new)
            return patch.read(bytes_max), patch.seek(0, os.SEEK_END)

    async def sizes(self, shas: Sequence[str]) -> list[int]:
        """0 where there is no such object."""
        output = await self.git.fact("cat-file", "--batch-check=%(objectsize)", stdin=_lines(shas))
        return [int(row) if row.isdigit() else 0 for row in output.splitlines()]

    async def contents(self, names: Sequence[str], bytes_max: int | None = None) -> list[bytes]:
        """The blobs of these SHAs or `commit:path` names; empty where there is none.

        With `bytes_max` they are SHAs, and the largest read as empty until the others fit in it.
        """
        if not names:
            return []
        if bytes_max is not None:
            names = _fitting(names, await self.sizes(names), bytes_max)
        options = ("--batch=%(objecttype) %(objectsize)", "--follow-symlinks")
        output = io.BytesIO(await self.git.fact("cat-file", *options, stdin=_lines(names)))
        blobs = []
        for _ in names:
            kind, _, size = output.readline().strip().rpartition(b" ")
            data = output.read(int(size) + 1)[:-1] if size.isdigit() else b""
            blobs.append(data if kind == b"blob" else b"")
        return blobs

    async def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [word for parent in parents for word in ("-p", parent)]
        options += ["-S"] if "user.signingKey" in self.git.config else []
        return await self.git.word("commit-tree", *options, tree, stdin=message.encode())

    async def merge(self, head: str, base: str) -> Merge:
        """Merge in memory. A file that conflicts is left with its markers."""
        options = ("--stdin", "--name-only", "--no-messages")
        output = await self.git("merge-tree", *options, stdin=_lines([f"{head} {base}"]))
        _, tree, *paths = os.fsdecode(output).rstrip("\0").split("\0")
        return Merge(tree, tuple(paths))

    async def conflicts(self, head: Revision, base_tip: str) -> bool:
        return base_tip != head.base_sha and bool((await self.merge(head.sha, base_tip)).conflicts)

    async def repairs(self, head: Revision) -> int:
        """The highest repair that a commit of this change says it is."""
        trailers = f"--format=%(trailers:key={REPAIR_TRAILER},valueonly)"
        words = (await self.git("log", trailers, f"{head.base_sha}..{head.sha}")).split()
        return max((int(word) for word in words if word.isdigit() and len(word) < 5), default=0)

    async def graft(self, commit: str, entries: dict[str, Entry]) -> str:
        """A commit on top of another, in which these paths hold these entries."""
        removals_first = sorted(entries.items(), key=lambda item: item[1].mode != ABSENT)
        info = b"".join(os.fsencode(f"{e.mode} {e.sha}\t{path}\0") for path, e in removals_first)
        with tempfile.TemporaryDirectory(dir=self.git.git_dir) as folder:
            git = replace(self.git, env=self.git.env | {"GIT_INDEX_FILE": f"{folder}/index"})
            await git("read-tree", commit)
            await git("update-index", "--replace", "-z", "--index-info", stdin=info)
            return await self.commit(await git.word("write-tree"), [commit], "Swap the tests")

    async def bundle(self, base: str, head: str, branch: str) -> bytes:
        header = f"# v2 git bundle\n-{base}\n{head} refs/heads/{branch}\n\n".encode()
        wanted = _lines([head, f"^{base}"])
        return header + await self.git(
            "pack-objects", "-q", "--revs", "--thin", "--stdout", stdin=wanted
        )

    async def take_in(self, bundle: bytes) -> None:
        """`git fetch` would skip the strict checks."""
        pack = bundle.partition(b"\n\n")[2]
        await self.git("index-pack", "--stdin", "--strict", "--fix-thin", stdin=pack)

    async def unbundle(self, bundle: bytes) -> str:
        """Take in a bundle, and return the commit that it says it has."""
        await self.take_in(bundle)
        tip = bundle[: bundle.find(b"\n\n")].splitlines()[-1].split()[0].decode()
        return await self.git.word("rev-parse", "--verify", "--end-of-options", f"{tip}^{{commit}}")

    @asynccontextmanager
    async def quarantine(self) -> AsyncIterator[Objects]:
        """A view of this repository that forgets whatever is added to it."""
        with tempfile.TemporaryDirectory(dir=self.git.git_dir) as folder:
            alternates = Path(folder, "info", "alternates")
            alternates.parent.mkdir()
            alternates.write_text("../objects\n")
            yield Objects(replace(self.git, env=self.git.env | {"GIT_OBJECT_DIRECTORY": folder}))


def _fitting(shas: Sequence[str], sizes: Sequence[int], bytes_max: int) -> list[str]:
    kept = list(shas)
    for index in sorted(range(len(shas)), key=sizes.__getitem__):
        bytes_max -= sizes[index]
        if bytes_max < 0:
            kept[index] = _NO_OBJECT
    return kept


def _lines(words: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{word}\n" for word in words))
