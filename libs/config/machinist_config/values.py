"""The building blocks of every configuration table."""

import re
from typing import Self

from msgspec import Struct

_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)\s*"
_DAYS_MAX = 36_500  # within what timers, and NATS's count of nanoseconds, can hold


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A TOML table. A `Path` in one is relative to the folder of the file that holds it."""


class Duration(float):
    """Seconds, written as `90s` or `1h30m`."""

    @classmethod
    def parse(cls, text: object) -> Self:
        written = str(text).strip().lower()
        if not re.fullmatch(f"(?:{_PART})+", written):
            raise ValueError(f'{text!r} is not a duration such as "90s" or "1h30m"')
        seconds = sum(float(n) * _UNITS_S[unit] for n, unit in re.findall(_PART, written))
        if seconds > _DAYS_MAX * _UNITS_S["d"]:
            raise ValueError(f'{text!r} is longer than the limit of "{_DAYS_MAX}d"')
        return cls(seconds)
