"""Hands finished spans to OpenTelemetry's SDK, with the ids that they came with."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import batched
from typing import override

from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags
lazy from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc
lazy from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp

from machinist_telemetry.otlp.collector import Collector, in_background, present
from machinist_telemetry.spans import Span

_BATCH_MAX = 512
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)


class SpanSender:
    """An `outlets.SpanOutlet`."""

    def __init__(self, collector: Collector, protocol: str) -> None:
        self._collector = collector
        self._library = InstrumentationScope("machinist", collector.version)
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler
        self._direct = _Exporter(collector, protocol)
        self._batches = BatchSpanProcessor(_Exporter(collector, protocol))
        collector.flushes.append(self._batches.shutdown)

    @property
    def grace_s(self) -> float:
        return self._collector.grace_s

    def send(self, spans: Sequence[Span]) -> None:
        for each in self._sampled(spans):
            self._batches.on_end(each)

    async def deliver(self, spans: Sequence[Span]) -> None:
        done: Future[None] = Future()

        def export() -> None:
            try:
                for batch in batched(self._sampled(spans), _BATCH_MAX, strict=False):
                    if self._direct.export(batch) != SpanExportResult.SUCCESS:
                        break
            finally:
                done.set_result(None)

        done.set_running_or_notify_cancel()
        in_background(export)
        await asyncio.wrap_future(done)

    def _sampled(self, spans: Sequence[Span]) -> Iterator[ReadableSpan]:
        """Each is judged as a root is, by its trace id, so every process decides alike."""
        for span in spans:
            trace_id = int(span.trace_id, 16)
            decision = self._sampler.should_sample(None, trace_id, span.name).decision
            if decision is Decision.RECORD_AND_SAMPLE:
                yield self._readable(trace_id, span)

    def _readable(self, trace_id: int, span: Span) -> ReadableSpan:
        def context(span_id: str) -> SpanContext:
            return SpanContext(trace_id, int(span_id, 16), is_remote=False, trace_flags=_SAMPLED)

        attributes = present(span.attributes)
        return ReadableSpan(
            span.name,
            context(span.span_id),
            context(span.parent_id) if span.parent_id else None,
            self._collector.resource(span.service),
            attributes,
            kind=SpanKind[span.kind],
            status=Status(StatusCode.ERROR if "error.type" in attributes else StatusCode.UNSET),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=self._library,
        )


class _Exporter(SpanExporter):
    def __init__(self, collector: Collector, protocol: str) -> None:
        self._collector = collector
        self._otlp = OverGrpc() if protocol == "grpc" else OverHttp()

    @override
    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with self._collector.awaited() as answered:
            if (result := self._otlp.export(spans)) == SpanExportResult.SUCCESS:
                answered()
        return result

    @override
    def shutdown(self) -> None:
        """The process is ending, and takes the connection with it."""
