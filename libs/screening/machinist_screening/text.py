"""Text that is safe to print and to store: it drives no terminal, and every cut is stated."""

import re
from typing import Literal

_CONTROLS = re.compile(
    r"""
    [\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]  # first, for a fast search
    (?: (?:(?<=\x1b)\[|(?<=\x9b)) [0-?]*+ [ -/]*+ [@-~]       # CSI: colours, cursor moves
      | (?:(?<=\x1b)[\]PX^_]|(?<=[\x90\x98\x9d-\x9f]))        # OSC and its kin: titles, links
        [^\x07\x1b\x9c\n]*+ (?:\x07|\x1b\\|\x9c)?
      | (?<=\x1b) [ -/]*+ [0-~]                               # resets, character sets
    )?
    """,
    re.VERBOSE,
)
_ELLIPSIS = "…"


def unix_lines(text: str) -> str:
    """Turn CRLF and CR into LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain(text: str) -> str:
    """Drop control sequences, bidi overrides and lone surrogates; end lines with LF."""
    return _CONTROLS.sub("", unix_lines(text))


def cut(text: str, bytes_max: int, *, keep: Literal["start", "ends"] = "start") -> str:
    """Fit text into `bytes_max` bytes of UTF-8. "ends" favours the end, where logs fail."""
    data = text.encode(errors="replace")
    if len(data) <= bytes_max:
        return data.decode()
    room = bytes_max - len(_notice(len(data)).encode())
    if room <= 0:
        return _abridged(data, bytes_max)
    start_bytes = room if keep == "start" else room // 8
    start = data[:start_bytes].decode(errors="ignore")
    end = data[len(data) - (room - start_bytes) :].decode(errors="ignore")
    return start + _notice(len(data) - len((start + end).encode())) + end


def opening(start: bytes, size_bytes: int) -> str:
    """The first bytes of something of `size_bytes`, in any encoding, as text."""
    cut_bytes = size_bytes - len(start)
    return start.decode(errors="replace") + (_notice(cut_bytes) if cut_bytes else "")


def one_line(text: str, bytes_max: int = 200) -> str:
    """Make text plain, put it on one line, and end it with an ellipsis if it is too long."""
    data = " ".join(plain(text).split()).encode()
    return data.decode() if len(data) <= bytes_max else _abridged(data, bytes_max)


def _notice(cut_bytes: int) -> str:
    return f"\n[{_ELLIPSIS} {cut_bytes:,} bytes cut]\n"


def _abridged(data: bytes, bytes_max: int) -> str:
    room = bytes_max - len(_ELLIPSIS.encode())
    return data[:room].decode(errors="ignore") + _ELLIPSIS if room >= 0 else "." * bytes_max
