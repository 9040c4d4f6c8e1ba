"""Where this process's spans and measurements go. By default that is nowhere."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from machinist_telemetry.metrics import Metric
    from machinist_telemetry.spans import Attributes, Span


class SpanOutlet(Protocol):
    def send(self, spans: Sequence[Span]) -> None:
        """Queue the spans, to leave in this order."""

    async def deliver(self, spans: Sequence[Span]) -> None:
        """Return once the collector has the spans, or they have been given up."""

    @property
    def grace_s(self) -> float:
        """How long a process that is stopping should wait for the collector."""


class MetricOutlet(Protocol):
    def record(
        self, service: str | None, metric: Metric, value: float, attributes: Attributes
    ) -> None: ...


@dataclass
class Outlets:
    spans: SpanOutlet | None = None
    metrics: MetricOutlet | None = None

    @contextmanager
    def leading_to(self, spans: SpanOutlet | None, metrics: MetricOutlet | None) -> Iterator[None]:
        self.spans, self.metrics = spans, metrics
        try:
            yield
        finally:
            self.spans = self.metrics = None


OUTLETS = Outlets()
