"""Progress and errors, on standard error. No text from outside can steer the terminal."""

import sys

from machinist_screening.text import one_line

_LINE_BYTES_MAX = 2_000


def say(text: str) -> None:
    print(one_line(text, _LINE_BYTES_MAX), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    say(f"machinist: {text}")
