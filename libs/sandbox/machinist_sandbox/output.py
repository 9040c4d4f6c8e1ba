"""A command's output, in bounded memory however much it writes."""

import time
from collections.abc import Callable
from math import inf


class Excerpt:
    """Keeps the start and the end of a stream."""

    def __init__(self, size_max: int) -> None:
        self._half = size_max // 2
        self._start = bytearray()
        self._end = bytearray()
        self._size = 0

    def write(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._start)
        self._start += data[:room]
        self._end += data[room:]
        del self._end[: -self._half]

    def __bytes__(self) -> bytes:
        cut = self._size - len(self._start) - len(self._end)
        notice = b"\n[%d bytes cut: see sandbox.output_kb]\n" % cut if cut else b""
        return b"".join((self._start, notice, self._end))


class Lines:
    """Hands on each line of a stream, without its newline. Those past a limit are skipped."""

    def __init__(
        self, on_line: Callable[[bytes], None], size_max: int, per_s_max: float = inf
    ) -> None:
        self._on_line = on_line
        self._size_max = size_max
        self._per_s_max = per_s_max
        self._line = bytearray()
        self._second = self._count = 0

    def write(self, data: bytes) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._count = second, 0
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            self._line += data[start:end]
            self._count += 1
            if self._count > self._per_s_max:
                end = data.rindex(b"\n")
            elif len(self._line) <= self._size_max:
                self._on_line(bytes(self._line))
            self._line.clear()
            start = end + 1
        self._line += data[start:]
        del self._line[self._size_max + 1 :]

    def close(self) -> None:
        if self._line:
            self.write(b"\n")


def last_words(output: bytes, size_max: int = 2000) -> str:
    """The end of some output as one line, for a fault's cause."""
    return " ".join(output[-size_max:].decode(errors="replace").split()) or "(no output)"
