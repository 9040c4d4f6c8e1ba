"""The checks on one commit before it is pushed. No objection repeats a secret."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from machinist_screening.protected import ProtectedPaths
from machinist_screening.secrets import Leak, Secrets
from machinist_screening.text import one_line

FILE_BYTES_MAX = 50 * 2**20  # where GitHub starts to warn; it refuses twice as much
CHANGE_BYTES_MAX = 200 * 2**20
FILES_MAX = 5_000

_ABSENT, _SYMLINK, _GITLINK = "000000", "120000", "160000"

type Kind = Literal["secret", "protected", "nested", "size"]


@dataclass(frozen=True)
class ChangedFile:
    """One path before and after a commit, with git's modes; a link's content is its target."""

    path: str
    old_mode: str
    new_mode: str
    old: bytes = field(repr=False)
    new: bytes = field(repr=False)


@dataclass(frozen=True)
class Objection:
    """A reason not to push. `path` is empty when it concerns the message or the whole change."""

    kind: Kind
    path: str
    detail: str


def oversize(sizes: Mapping[str, int]) -> list[Objection]:
    """Judge a change by the size in bytes of each path, before any content is read."""
    objections = [
        _objection(
            "size",
            path,
            f"is {size:,} bytes; the limit for one file is {FILE_BYTES_MAX:,}.",
            Secrets(()),
        )
        for path, size in sizes.items()
        if size > FILE_BYTES_MAX
    ]
    if len(sizes) > FILES_MAX:
        detail = f"The change touches {len(sizes):,} files; the limit is {FILES_MAX:,}."
        objections.append(Objection("size", "", detail))
    if (total := sum(sizes.values())) > CHANGE_BYTES_MAX:
        detail = f"The changed files hold {total:,} bytes; the limit is {CHANGE_BYTES_MAX:,}."
        objections.append(Objection("size", "", detail))
    return objections


def screen(
    files: Sequence[ChangedFile],
    secrets: Secrets,
    protected_paths: Sequence[str],
    message: str = "",
) -> list[Objection]:
    """Every reason not to push a commit with these files and this message."""
    protected = ProtectedPaths(protected_paths)
    objections = list(_added_secrets(files, secrets))
    objections += [
        Objection("secret", "", f"The commit message holds a secret {_where(leak)}.")
        for leak in secrets.find(message)
    ]
    for file in files:
        if pattern := protected.pattern_for(file.path, is_link=file.new_mode == _SYMLINK):
            detail = f"would be {_verb(file)}, and the pattern {pattern} protects it."
            objections.append(_objection("protected", file.path, detail, secrets))
        if _is_nested(file):
            detail = "is a nested repository, or a submodule that the change adds or moves."
            objections.append(_objection("nested", file.path, detail, secrets))
    return objections


def _added_secrets(files: Sequence[ChangedFile], secrets: Secrets) -> Iterator[Objection]:
    found = [(file, leaks) for file in files if (leaks := _leaks(file.new, secrets))]
    # From every file, so that moving or renaming an old test key does not count as adding it.
    known = {leak.digest for file in files if found for leak in _leaks(file.old, secrets)}
    for file, leaks in found:
        if added := [leak for leak in leaks if leak.digest not in known]:
            more = f", and {len(added) - 1:,} more" if len(added) > 1 else ""
            detail = f"gains a secret {_where(added[0])}{more}."
            yield _objection("secret", file.path, detail, secrets)
    for file in files:
        if file.old_mode == _ABSENT and (leaks := secrets.find(file.path)):
            detail = f"has a secret in its name ({leaks[0].kind})."
            yield _objection("secret", file.path, detail, secrets)


def _leaks(content: bytes, secrets: Secrets) -> list[Leak]:
    text = content.decode(errors="replace")
    # Without its NULs, a token in UTF-16 reads like any other.
    readings = (text, text.replace("\0", "")) if "\0" in text else (text,)
    return list({leak.digest: leak for each in readings for leak in secrets.find(each)}.values())


def _where(leak: Leak) -> str:
    return f"on line {leak.line} ({leak.kind})"


def _verb(file: ChangedFile) -> str:
    if file.new_mode == _ABSENT:
        return "deleted"
    return "added" if file.old_mode == _ABSENT else "changed"


def _is_nested(file: ChangedFile) -> bool:
    holds_git_folder = ".git" in file.path.casefold().split("/")
    return file.new_mode == _GITLINK or (holds_git_folder and file.new_mode != _ABSENT)


def _objection(kind: Kind, path: str, predicate: str, secrets: Secrets) -> Objection:
    name = secrets.redact(one_line(secrets.redact(path), 4096))
    return Objection(kind, name, f"{name} {predicate}")
