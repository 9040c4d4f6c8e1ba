"""Events as JSON Lines, each line holding the SHA-256 of the one before it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from machinist_events.schema import Decided, Event, Sealed
lazy from machinist_events.seal import SealKey

_ENCODER = msgspec.json.Encoder()
DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class BrokenChainError(Exception):
    pass


class Tip(Struct, frozen=True):
    """The end of a chain: what the next line must follow."""

    seq: int = 0
    hash: str = "0" * 64

    def after(self, line: bytes) -> Tip:
        return Tip(self.seq + 1, hash_of(line))


def hash_of(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()


def extend(tip: Tip, events: Iterable[Event], at_ms: int, key: SealKey) -> tuple[bytes, Tip]:
    lines = []
    for event in events:
        event = replace(event, seq=tip.seq + 1, at_ms=at_ms, prev=tip.hash)
        if isinstance(event, Sealed):
            line = key.sign(_ENCODER.encode(replace(event, key=key.public, signature="")))
        else:
            line = _ENCODER.encode(event)
        lines.append(line + b"\n")
        tip = tip.after(line)
    return b"".join(lines), tip


def commits(events: Sequence[Event], stored: bytes) -> Iterator[bytes]:
    """Stored lines, cut again into what was appended at once: an input and its decisions."""
    lines = stored.splitlines(keepends=True)
    starts = [at for at, event in enumerate(events) if at == 0 or not isinstance(event, Decided)]
    for start, end in pairwise([*starts, len(lines)]):
        yield b"".join(lines[start:end])


def follow(tip: Tip, data: bytes) -> tuple[list[Event], Tip]:
    events = []
    for line in data.splitlines():
        try:
            event = DECODER.decode(line)
        except UNREADABLE as error:
            raise BrokenChainError(f"event {tip.seq + 1} cannot be read ({error})") from error
        if (event.seq, event.prev) != (tip.seq + 1, tip.hash):
            raise BrokenChainError(f"event {event.seq} does not follow event {tip.seq}")
        events.append(event)
        tip = tip.after(line)
    return events, tip
