"""Hands measurements to OpenTelemetry's SDK, under the name of the service that took them."""

import time
from collections.abc import Callable, Iterator
from functools import cache

from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
lazy from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as over_grpc
lazy from opentelemetry.exporter.otlp.proto.http import metric_exporter as over_http

from machinist_telemetry.metrics import Metric
from machinist_telemetry.otlp.collector import Collector, present
from machinist_telemetry.spans import Attributes

type _Labels = dict[str, str | int | float]
type _Record = Callable[[float, _Labels], None]

_FRESH_S = 90


class MetricSender:
    """An `outlets.MetricOutlet`. Services that are given one name share one set of series."""

    def __init__(self, collector: Collector, protocol: str, service: str) -> None:
        self._collector = collector
        self._protocol = protocol
        self._service = service
        self._meter = cache(self._new_meter)
        self._instrument = cache(self._new_instrument)
        self._meter(collector.resource(service))  # so that bad settings show now

    def record(
        self, service: str | None, metric: Metric, value: float, attributes: Attributes
    ) -> None:
        self._instrument(service or self._service, metric)(value, present(attributes))

    def _new_meter(self, resource: Resource) -> Meter:
        module = over_grpc if self._protocol == "grpc" else over_http
        reader = PeriodicExportingMetricReader(module.OTLPMetricExporter())
        provider = MeterProvider([reader], resource, shutdown_on_exit=False)
        self._collector.flushes.append(provider.shutdown)
        return provider.get_meter("machinist", self._collector.version)

    def _new_instrument(self, service: str, metric: Metric) -> _Record:
        meter = self._meter(self._collector.resource(service))
        about = (metric.name, metric.unit, metric.description)
        match metric.kind:
            case "counter":
                return meter.create_counter(*about).add
            case "gauge":
                gauge = _Gauge()
                meter.create_observable_gauge(metric.name, [gauge.observe], *about[1:])
                return gauge.set
            case "histogram":
                return meter.create_histogram(
                    *about, explicit_bucket_boundaries_advisory=metric.buckets
                ).record


class _Gauge:
    """The SDK's own would repeat its last value for ever, even once another replica leads."""

    def __init__(self) -> None:
        self._readings: dict[frozendict[str, str | int | float], tuple[float, float]] = {}

    def set(self, value: float, labels: _Labels) -> None:
        self._readings[frozendict(labels)] = (value, time.monotonic() + _FRESH_S)

    def observe(self, _: CallbackOptions) -> Iterator[Observation]:
        for labels, (value, fresh_until) in self._readings.copy().items():
            if time.monotonic() < fresh_until:
                yield Observation(value, labels)
