"""Fits a comment or a description into GitHub's limit, however long the story has grown.

Quotations are shortened first, so that no fact has to go. Then the oldest rounds and the ends of
long lists give way, and the text says how many. The outcome and the latest round always stay.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from machinist_screening.markdown import Markdown, fit, render
from machinist_screening.text import one_line

BODY_BYTES_MAX = 60_000  # GitHub takes 65,536 characters


@dataclass(frozen=True)
class Room:
    quote_bytes: int = 0
    rounds: int = sys.maxsize
    items: int = sys.maxsize  # in any one list
    prose_bytes: int = 20_000

    def line(self, text: str) -> str:
        return one_line(text, max(self.quote_bytes, 200))

    def listed[T](
        self, items: Sequence[T], tell: Callable[[T], Markdown], what: str
    ) -> Iterator[Markdown]:
        yield from map(tell, items[: self.items])
        yield from left_out(len(items) - self.items, f"More {what}")


_ROOMS = (
    *(Room(quote_bytes) for quote_bytes in (20_000, 2_000, 500, 120, 0)),
    Room(rounds=20, items=200),
    Room(rounds=5, items=100),
    Room(rounds=2, items=50),
    Room(rounds=1, items=20, prose_bytes=8_000),
    Room(rounds=1, items=3, prose_bytes=2_000),
)


def left_out(count: int, what: str) -> Iterator[Markdown]:
    if count > 0:
        yield render(t"\n*{what}, left out for size and kept in the event log: {count:,}.*\n")


def within_limit(parts: Callable[[Room], Iterable[Markdown]]) -> Markdown:
    for room in _ROOMS:
        told: list[Markdown] = []
        size_bytes = 0
        for part in parts(room):
            told.append(part)
            size_bytes += len(part.encode()) + 1
            if size_bytes > BODY_BYTES_MAX:
                break  # so that the time this takes does not grow with the story
        else:
            break
    return fit(Markdown("\n".join(told).strip()), BODY_BYTES_MAX)
