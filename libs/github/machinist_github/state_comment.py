"""Our one comment on an issue: how to know it, and the line in it that a program can read."""

import re
from collections.abc import Iterable

import msgspec

from machinist_events.issue import Bookmark
from machinist_github.shapes import Comment

MARKER = "<!-- machinist:foreman-state -->"
_BOOKMARK = re.compile(r"^<!-- machinist:bookmark (\{.*\}) -->\s*$", re.MULTILINE)
_BOOKMARK_LENGTH_MAX = 1_000
_REPAIRS_MAX = 10_000


def is_marked(comment: Comment, marker: str = "<!-- machinist:") -> bool:
    """A reply that quotes ours holds the marker too, but in a quotation."""
    return any(marker in line and not line.startswith(">") for line in comment.body.splitlines())


def find(comments: Iterable[Comment], login: str, marker: str = MARKER) -> Comment | None:
    return next(iter(find_all(comments, login, marker)), None)


def find_all(comments: Iterable[Comment], login: str, marker: str = MARKER) -> list[Comment]:
    """Anyone can paste the marker, so the author must match as well."""
    ours = (c for c in comments if c.user and c.user.login.casefold() == login.casefold())
    return [comment for comment in ours if is_marked(comment, marker)]


def header(bookmark: Bookmark) -> str:
    return f"{MARKER}\n<!-- machinist:bookmark {msgspec.json.encode(bookmark).decode()} -->"


def read_bookmark(comment: Comment) -> Bookmark | None:
    if not (match := _BOOKMARK.search(comment.body)) or len(match[1]) > _BOOKMARK_LENGTH_MAX:
        return None
    try:
        bookmark = msgspec.json.decode(match[1], type=Bookmark)
    except msgspec.DecodeError:
        return None
    return bookmark if 0 <= bookmark.repairs <= _REPAIRS_MAX else None
