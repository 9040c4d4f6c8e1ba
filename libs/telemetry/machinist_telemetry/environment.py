"""What the standard `OTEL_*` variables ask for. Unless they name a collector, no SDK is loaded.

They may have been set for another program, so a value that cannot be used stops no work.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Literal

from machinist_telemetry.outlets import OUTLETS
lazy from machinist_telemetry.otlp.collector import Collector
lazy from machinist_telemetry.otlp.metrics import MetricSender
lazy from machinist_telemetry.otlp.spans import SpanSender

type Signal = Literal["TRACES", "METRICS"]

_PROTOCOLS = ("http/protobuf", "grpc")


class UnusableError(Exception):
    """Its text is a cause and a remedy, and quotes no variable's value."""


def protocol_for(signal: Signal, environ: Mapping[str, str]) -> str | None:
    """None if the signal is not to be sent."""

    def read(name: str) -> str:
        return environ.get(f"OTEL_{name}", "").strip().lower()

    def option(name: str) -> str:
        return read(f"EXPORTER_OTLP_{signal}_{name}") or read(f"EXPORTER_OTLP_{name}")

    exporters = {each.strip() for each in read(f"{signal}_EXPORTER").split(",")} - {""}
    if read("SDK_DISABLED") == "true" or "none" in exporters:
        return None
    if exporters and "otlp" not in exporters:
        raise UnusableError(f"Set OTEL_{signal}_EXPORTER to otlp or none.")
    if not (exporters or option("ENDPOINT")):
        return None
    if (protocol := option("PROTOCOL") or _PROTOCOLS[0]) not in _PROTOCOLS:
        raise UnusableError(f"Set OTEL_EXPORTER_OTLP_PROTOCOL to {' or '.join(_PROTOCOLS)}.")
    if protocol != "grpc" and not (option("ENDPOINT") or "http:").startswith(("http:", "https:")):
        raise UnusableError("Begin OTEL_EXPORTER_OTLP_ENDPOINT with http:// or https://.")
    return protocol


@contextmanager
def exporting(service: str, warn: Callable[[str], None]) -> Iterator[None]:
    """Send the block's telemetry, and flush it at the end. `service` owns what has no scope."""

    def start[T](signal: Signal, sender: Callable[[str], T]) -> T | None:
        try:
            return sender(protocol) if (protocol := protocol_for(signal, os.environ)) else None
        except UnusableError as error:
            warn(f"No {signal.lower()} are sent. {error}")
        except Exception as error:
            cause = f"OpenTelemetry refuses its settings ({type(error).__name__})"
            warn(f"No {signal.lower()} are sent: {cause}. Check the OTEL_* variables.")
        return None

    with ExitStack() as stack:
        collector = cache(lambda: stack.enter_context(Collector()))
        spans = start("TRACES", lambda protocol: SpanSender(collector(), protocol))
        metrics = start("METRICS", lambda protocol: MetricSender(collector(), protocol, service))
        with OUTLETS.leading_to(spans, metrics):
            yield
