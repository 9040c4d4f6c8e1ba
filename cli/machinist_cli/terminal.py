"""Progress and errors, on standard error. No text from outside can steer the terminal."""

import sys

from machinist_screening.text import cut, plain

_LINE_BYTES_MAX = 2_000


def say(text: str) -> None:
    print(cut(plain(text), _LINE_BYTES_MAX).replace("\n", " ").strip(), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    say(f"machinist: {text}")
