"""A collector on loopback that keeps what it is sent, by OTLP over HTTP or gRPC."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
lazy import grpc


@dataclass
class Seen:
    name: str
    trace_id: str
    span_id: str
    parent_id: str | None
    service: str
    attributes: dict


@dataclass
class Point:
    metric: object
    service: str
    attributes: dict
    value: float  # for a histogram, its count


class Receiver:
    def __init__(self):
        self.bodies = []
        self.headers = []

    def take(self, path, headers, body):
        self.headers.append({name.lower(): value for name, value in headers})
        self.bodies.append(("metrics" in path.lower(), body))

    @property
    def spans(self):
        requests = (ExportTraceServiceRequest.FromString(b) for m, b in self.bodies if not m)
        return [
            Seen(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex() or None,
                _plain(group.resource)["service.name"],
                _plain(span),
            )
            for request in requests
            for group in request.resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    @property
    def points(self):
        """The latest of each series."""
        requests = (ExportMetricsServiceRequest.FromString(b) for m, b in self.bodies if m)
        latest = {}
        for group in (group for request in requests for group in request.resource_metrics):
            resource = _plain(group.resource)
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                for point in getattr(metric, kind := metric.WhichOneof("data")).data_points:
                    value = point.count if kind == "histogram" else point.as_int or point.as_double
                    key = (frozendict(resource), metric.name, frozendict(_plain(point)))
                    latest[key] = Point(metric, resource["service.name"], _plain(point), value)
        return list(latest.values())

    def total(self, name, *labels):
        """The sum of a metric's series that have all these values among their attributes."""
        points = [point for point in self.points if point.metric.name == name]
        return sum(each.value for each in points if {*labels} <= {*each.attributes.values()})


def _plain(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


@contextmanager
def receiving(protocol="http/protobuf"):
    """The receiver's `env` points a process at it."""
    receiver = Receiver()
    with (_over_grpc if protocol == "grpc" else _over_http)(receiver) as port:
        receiver.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        }
        yield receiver


@contextmanager
def _over_http(receiver):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            receiver.take(self.path, self.headers.items(), body)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def _over_grpc(receiver):
    class Handler(grpc.GenericRpcHandler):
        def service(self, call):
            def export(body, _):
                receiver.take(call.method, call.invocation_metadata, body)
                return b""

            return grpc.unary_unary_rpc_method_handler(export)

    server = grpc.server(ThreadPoolExecutor(2), [Handler()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()
