"""Which trace the running code belongs to. It is known, for the logs, even when nothing is sent.

Only anchors cross from one process to another. An anchor is a span that is made from the event log,
so the death of a process cannot lose it, and whatever hangs on it is never an orphan.
"""

import re
from collections.abc import Mapping
from contextvars import ContextVar, Token
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

from machinist_telemetry.outlets import OUTLETS

_HEADER = "traceparent"
_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}")


@dataclass(frozen=True, slots=True)
class Anchor:
    trace_id: str
    span_id: str

    @classmethod
    def of(cls, run_id: str, *part: object) -> Self:
        """An assignment's root, or the part of it that is named, such as a step and an attempt."""
        name = " ".join(map(str, (run_id, *part)))
        return cls(_digest(run_id)[:32], _digest(name)[32:48])

    @classmethod
    def in_headers(cls, headers: Mapping[str, str] | None) -> Self | None:
        found = _TRACEPARENT.fullmatch(headers.get(_HEADER, "")) if headers else None
        return cls(found[1], found[2]) if found else None

    @property
    def headers(self) -> dict[str, str]:
        return {_HEADER: f"00-{self.trace_id}-{self.span_id}-01"}


@dataclass(slots=True)
class Scope:
    """One piece of a service's work. Its spans are dropped unless it has an anchor by their end."""

    service: str
    anchor: Anchor | None = None
    _token: Token[Scope | None] | None = None

    def __enter__(self) -> Self:
        self._token = _scope.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        assert self._token is not None
        _scope.reset(self._token)


_scope: ContextVar[Scope | None] = ContextVar("scope", default=None)
current_scope = _scope.get


def trace_headers() -> dict[str, str]:
    """What a request must carry for its receiver to join the trace, if one is being recorded."""
    scope = current_scope() if OUTLETS.spans else None
    return scope.anchor.headers if scope and scope.anchor else {}


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
