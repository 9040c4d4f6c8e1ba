"""A change as git shows it, in rows for a page. Every cut is counted, so that it can be stated."""

import asyncio
import os
import re
from dataclasses import dataclass

from machinist_events.blobs import Blobs
from machinist_events.story import Story
from machinist_git.mirror import Mirrors

FILES_MAX = 300
_ROWS_MAX = 6_000
_ROWS_PER_FILE_MAX = 1_500
_ROW_BYTES_MAX = 1_000
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_NAMES = re.compile(r'"?a/.* "?b/(.*?)"?')
# A status and its path. A rename has a score, and two.
_CHANGE = re.compile(rb"[A-Z]\d*\0((?<=\d\0)[^\0]+\0[^\0]+\0|[^\0]+\0)")
_KINDS = {"+": "added", "-": "removed", " ": "kept"}


@dataclass(frozen=True, slots=True)
class Row:
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


@dataclass(frozen=True)
class File:
    path: str
    notes: list[str]  # new, deleted, renamed, binary, a mode
    added: int
    removed: int
    rows: list[Row]
    rows_cut: int


async def patch_of(story: Story, mirrors: Mirrors, blobs: Blobs, *more: str) -> bytes:
    """`more` goes to `git diff`."""
    if story.head is None:
        return b""
    git = (await mirrors.for_story(story, blobs)).objects.git
    options = ("--no-ext-diff", "--no-textconv", "--find-renames")
    return await git("diff", *options, story.head.base_sha, story.head.sha, *more)


async def first_files(story: Story, mirrors: Mirrors, blobs: Blobs) -> tuple[list[File], int]:
    """And how many more there are. Git is not asked for the lines of those."""
    changes = _CHANGE.findall(await patch_of(story, mirrors, blobs, "--name-status", "-z"))
    paths = b"".join(changes[:FILES_MAX]).split(b"\0")[:-1] if len(changes) > FILES_MAX else []
    patch = await patch_of(story, mirrors, blobs, "--", *map(os.fsdecode, paths))
    files, more = await asyncio.to_thread(files_of, patch)
    return files, max(more, len(changes) - len(files))


def files_of(patch: bytes) -> tuple[list[File], int]:
    """The first files, and how many more there are."""
    # Each line of content starts with a sign or a space, so none can pose as a heading.
    parts, room = (b"\n" + patch.removesuffix(b"\n")).split(b"\ndiff --git ")[1:], _ROWS_MAX
    files = []
    for part in parts[:FILES_MAX]:
        files.append(_file(part, min(room, _ROWS_PER_FILE_MAX)))
        room -= len(files[-1].rows)
    return files, len(parts) - len(files)


def _file(part: bytes, rows_max: int) -> File:
    heading, mark, rest = part.partition(b"\n@@")
    body = mark + rest
    names, *facts = heading.decode(errors="replace").split("\n")
    renamed = (each.removeprefix("rename to ") for each in facts if each.startswith("rename to "))
    named = _NAMES.fullmatch(names)
    # Both halves name the same path, unless it was renamed; and a path can itself hold " b/".
    path = names[len(names) // 2 + 3 :] if names[0] == "a" else named[1] if named else names
    notes = [each for each in facts if not each.startswith(("index ", "---", "+++", "rename to "))]
    rows = _rows(body.split(b"\n", rows_max + 1)[1 : rows_max + 1])
    counts = body.count(b"\n+"), body.count(b"\n-")
    return File(next(renamed, path), notes, *counts, rows, body.count(b"\n") - len(rows))


def _rows(lines: list[bytes]) -> list[Row]:
    rows, old, new = [], 0, 0
    for line in lines:
        text = line[:_ROW_BYTES_MAX].removesuffix(b"\r").decode(errors="replace")
        if (cut_bytes := len(line) - _ROW_BYTES_MAX) > 0:
            text += f" [… {cut_bytes:,} bytes cut]"
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]) - 1, int(hunk[2]) - 1
        if kind := _KINDS.get(text[:1]):
            was, stays = kind != "added", kind != "removed"
            old, new = old + was, new + stays
            rows.append(Row(kind, text, old if was else None, new if stays else None))
        else:
            rows.append(Row("hunk", text))
    return rows
