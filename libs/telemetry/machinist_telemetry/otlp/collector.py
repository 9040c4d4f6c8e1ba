"""Our standing with the collector. Only daemon threads ever wait for it, so none can hold up exit.

One that has been silent for a while gets next to no time for the last flush.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from typing import Self

from opentelemetry.sdk.resources import Resource

from machinist_telemetry.spans import Attributes

GRACE_S_MAX = 2
GRACE_S_MIN = 0.1
_REFUSAL_S_MAX = 0.5  # a failure quicker than this costs nobody any time


class Collector:
    def __init__(self) -> None:
        # It quotes a header that it cannot parse, and headers hold credentials.
        logging.getLogger("opentelemetry.util.re").addFilter(_without_header)
        self.version = version("machinist-foreman")
        self.flushes: list[Callable[[], object]] = []
        self.resource = cache(self._resource)
        self._detected = Resource.create()
        self._silent_since: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + self.grace_s
        for thread in [in_background(flush) for flush in self.flushes]:
            thread.join(deadline - time.monotonic())

    @property
    def grace_s(self) -> float:
        now = time.monotonic()
        silence_s = now - (self._silent_since or now)
        return max(GRACE_S_MIN, GRACE_S_MAX - silence_s)

    @contextmanager
    def awaited(self) -> Iterator[Callable[[], object]]:
        """Time one export. The block calls what it is given if the collector took the data."""
        started = time.monotonic()
        self._silent_since = self._silent_since or started

        def answered() -> None:
            self._silent_since = None

        yield answered
        if time.monotonic() - started < _REFUSAL_S_MAX:
            answered()

    def _resource(self, service: str) -> Resource:
        """The standard variables have the last word."""
        given = dict(self._detected.attributes)
        if str(given["service.name"]).startswith("unknown_service"):
            del given["service.name"]
        ours = {"service.name": f"machinist-{service}", "service.version": self.version}
        return Resource(ours | given)


def in_background(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread


def present(attributes: Attributes) -> dict[str, str | int | float]:
    return {key: value for key, value in attributes.items() if value is not None}


def _without_header(record: logging.LogRecord) -> bool:
    record.msg, record.args = "A header in OTEL_EXPORTER_OTLP_HEADERS is not name=value", ()
    return True
