"""Progress and errors, on standard error. No text from outside can steer the terminal."""

import logging
import sys

from machinist_screening.text import cut, plain

_LINE_BYTES_MAX = 2_000
_logger = logging.getLogger("machinist.say")


def say(text: str, detail: str = "") -> None:
    """`detail` may quote an agent, an issue or a fault, so no collector of logs is given it."""
    if is_collected():
        _logger.info(_line(text), extra={"detail": _line(detail)})
    else:
        print(_line(f"{text} {detail}"), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    print(_line(f"machinist: {text}"), file=sys.stderr, flush=True)


def collect() -> None:
    """From now on, what is said goes to the log's handlers."""
    _logger.setLevel(logging.INFO)


def is_collected() -> bool:
    return _logger.level == logging.INFO


def _line(text: str) -> str:
    return cut(plain(text), _LINE_BYTES_MAX).replace("\n", " ").strip()
