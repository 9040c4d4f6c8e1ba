"""A command's output, in bounded memory however much it writes."""

from collections.abc import Callable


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
    """Hands on each line of a stream, without its newline. One past the limit is skipped."""

    def __init__(self, on_line: Callable[[bytes], None], size_max: int) -> None:
        self._on_line = on_line
        self._size_max = size_max
        self._line = bytearray()

    def write(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._line += end
            if len(self._line) <= self._size_max:
                self._on_line(bytes(self._line))
            self._line.clear()
        self._line += rest
        del self._line[self._size_max + 1 :]

    def close(self) -> None:
        if self._line:
            self.write(b"\n")


def last_words(output: bytes, size_max: int = 2000) -> str:
    """The end of some output as one line, for a fault's cause."""
    return " ".join(output[-size_max:].decode(errors="replace").split()) or "(no output)"
