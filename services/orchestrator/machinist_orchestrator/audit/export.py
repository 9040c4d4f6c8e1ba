"""An export as people pass it on, under any release's rules: nothing in it is trusted yet."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from io import BytesIO

import msgspec
from msgspec import Struct

from machinist_events.chain import DECODER, UNREADABLE
from machinist_events.schema import Event
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import Run

# What the rules make of values that only a forger writes.
SENSELESS = (AssertionError, OverflowError)


class Stranger(Struct, frozen=True, kw_only=True):
    """A line in the form that every release gives it, though this one does not know the rest."""

    type: str
    seq: int
    at_ms: int = 0
    prev: str
    rules: int = 0
    release: str = ""
    reason: str | None = None  # decisions have one
    key: str = ""


class Entry(Struct, frozen=True):
    line: bytes
    event: Event | Stranger | None  # None if the line is no event at all

    @property
    def type(self) -> str:
        if self.event is None or isinstance(self.event, Stranger):
            return self.event.type if self.event else "unreadable"
        return str(self.event.__struct_config__.tag)


def entries_of(saved: bytes) -> list[Entry]:
    """An editor or a shell may have changed the encoding and the line ends, or added lines."""
    encoding = json.detect_encoding(saved)
    if not (encoding == "utf-8" and saved.isascii()):
        saved = saved.decode(encoding, errors="replace").encode()
    lines = BytesIO(saved.replace(b"\r", b"\n"))  # three times as quick as `splitlines`
    return [Entry(line, _event(line)) for line in map(bytes.strip, lines) if line]


def known_events(entries: Iterable[Entry]) -> list[Event]:
    return [e.event for e in entries if e.event is not None and not isinstance(e.event, Stranger)]


def state_after(entries: Sequence[Entry]) -> Run | None:
    return reduce(past, entries, None)


def past(run: Run | None, entry: Entry) -> Run | None:
    """A line that makes no sense to these rules is passed over."""
    try:
        return fold(run, known_events([entry]))
    except SENSELESS:
        return run


def _event(line: bytes) -> Event | Stranger | None:
    try:
        return DECODER.decode(line)
    except UNREADABLE:
        with suppress(*UNREADABLE):
            return msgspec.json.decode(line, type=Stranger)
    return None
