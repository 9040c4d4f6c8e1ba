"""Events as JSON Lines, each line holding the SHA-256 of the one before it."""

import hashlib
from collections.abc import Iterable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from machinist_events.schema import Event

_ENCODER = msgspec.json.Encoder()
_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


class BrokenChainError(Exception):
    pass


class Tip(Struct, frozen=True):
    """The end of a chain: what the next line must follow."""

    seq: int = 0
    hash: str = "0" * 64

    def after(self, line: bytes) -> Tip:
        return Tip(self.seq + 1, hashlib.sha256(line).hexdigest())


def extend(tip: Tip, events: Iterable[Event], at_ms: int) -> tuple[bytes, Tip]:
    lines = []
    for event in events:
        line = _ENCODER.encode(replace(event, seq=tip.seq + 1, at_ms=at_ms, prev=tip.hash))
        lines.append(line + b"\n")
        tip = tip.after(line)
    return b"".join(lines), tip


def follow(tip: Tip, data: bytes) -> tuple[list[Event], Tip]:
    events = []
    for line in data.splitlines():
        try:
            event = _DECODER.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise BrokenChainError(f"event {tip.seq + 1} cannot be read ({error})") from error
        if (event.seq, event.prev) != (tip.seq + 1, tip.hash):
            raise BrokenChainError(f"event {event.seq} does not follow event {tip.seq}")
        events.append(event)
        tip = tip.after(line)
    return events, tip
