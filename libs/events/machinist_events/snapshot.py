"""A shelf's copy, kept in a file from one command to the next. It is never trusted to be fresh."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from machinist_events.board import Shelf
from machinist_events.issue import IssueRef

_NEWS_WORTH_SAVING = 200


class _Snapshot[T](msgspec.Struct):
    stream: str
    revision: int
    values: list[tuple[IssueRef, T]]


async def all_by_way_of[T](file: Path, shelf: Shelf[T]) -> Mapping[IssueRef, T]:
    """For a command's only read: the file spares it the values that it has had."""
    copy, news = shelf.copy(), []
    copy.observers.append(lambda issue, _: news.append(issue))
    kind = _Snapshot[shelf.kind]  # type: ignore[name-defined]
    with suppress(OSError, msgspec.DecodeError):
        saved = msgspec.msgpack.decode(file.read_bytes(), type=kind)
        copy.identity, copy.revision, copy.values = saved.stream, saved.revision, dict(saved.values)
    await copy.catch_up()
    if len(news) > _NEWS_WORTH_SAVING:
        fresh = _Snapshot(copy.identity, copy.revision, list(copy.values.items()))
        with suppress(OSError):
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(msgspec.msgpack.encode(fresh))
            draft.replace(file)
    return copy.values
