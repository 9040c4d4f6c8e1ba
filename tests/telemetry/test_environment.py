import os
import socket
import subprocess
import sys

import pytest

from machinist_telemetry.environment import UnusableError, protocol_for
from tests.telemetry.receiver import receiving

URL = "http://127.0.0.1:1"
PROGRAM = """
import logging, sys
from machinist_telemetry.context import Anchor, Scope
from machinist_telemetry.environment import exporting
from machinist_telemetry.metrics import STRIKES
from machinist_telemetry.spans import span

logging.basicConfig()
with exporting("intake", print):
    for number in range(20):
        for service in ("gate", "publisher"):
            with Scope(service, Anchor.of(f"run_{number}")), span("work"):
                STRIKES.record(1)
print("loaded" if any(name.startswith("opentelemetry") for name in sys.modules) else "not loaded")
"""


def play(**variables):
    env = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, env=env | variables, capture_output=True, text=True, check=True)


def prefixed(variables):
    return {f"OTEL_{name}": value for name, value in variables.items()}


@pytest.mark.parametrize(
    ("variables", "protocol"),
    [
        ({}, None),
        ({"SERVICE_NAME": "x", "EXPORTER_OTLP_ENDPOINT": " "}, None),
        ({"EXPORTER_OTLP_METRICS_ENDPOINT": URL}, None),
        ({"EXPORTER_OTLP_ENDPOINT": URL, "SDK_DISABLED": "True"}, None),
        ({"EXPORTER_OTLP_ENDPOINT": URL, "TRACES_EXPORTER": "none"}, None),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": URL}, "http/protobuf"),
        ({"TRACES_EXPORTER": "console, OTLP"}, "http/protobuf"),
        ({"EXPORTER_OTLP_ENDPOINT": "host:1", "EXPORTER_OTLP_TRACES_PROTOCOL": "grpc"}, "grpc"),
    ],
)
def test_the_standard_variables_choose_the_protocol(variables, protocol):
    assert protocol_for("TRACES", prefixed(variables)) == protocol


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"TRACES_EXPORTER": "zipkin"}, "otlp or none"),
        ({"EXPORTER_OTLP_ENDPOINT": URL, "EXPORTER_OTLP_PROTOCOL": "http/json"}, "or grpc"),
        ({"EXPORTER_OTLP_ENDPOINT": "host:4318"}, "with http://"),
    ],
)
def test_a_value_that_cannot_be_used_has_a_remedy(variables, remedy):
    with pytest.raises(UnusableError, match=remedy):
        protocol_for("TRACES", prefixed(variables))


def test_with_no_variable_opentelemetry_is_not_even_imported():
    assert play().stdout == "not loaded\n"


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_all_is_flushed_at_exit_under_each_services_name_with_the_headers(protocol):
    with receiving(protocol) as receiver:
        played = play(**receiver.env, OTEL_EXPORTER_OTLP_HEADERS="key=right,Bearer hush")
    assert len(receiver.spans) == receiver.total("machinist.strikes") == 40
    for each in (receiver.spans, receiver.points):
        assert {one.service for one in each} == {"machinist-gate", "machinist-publisher"}
    assert {headers["key"] for headers in receiver.headers} == {"right"}
    assert "not name=value" in played.stderr
    assert "hush" not in played.stderr


def test_the_variables_can_rename_the_services_and_sample_whole_traces():
    sampling = {"TRACES_SAMPLER": "parentbased_traceidratio", "TRACES_SAMPLER_ARG": "0.5"}
    with receiving() as receiver:
        play(**receiver.env, **prefixed(sampling), OTEL_SERVICE_NAME="ours")
    traces = [span.trace_id for span in receiver.spans]
    assert 0 < len(traces) < 40
    assert set(map(traces.count, traces)) == {2}
    assert [(point.service, point.value) for point in receiver.points] == [("ours", 40)]


def test_settings_that_the_sdk_refuses_cost_one_signal_and_no_work():
    with receiving() as receiver:
        played = play(**receiver.env, OTEL_METRIC_EXPORT_INTERVAL="-1")
    assert "No metrics are sent" in played.stdout
    assert len(receiver.spans) == 40


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_a_collector_that_never_answers_does_not_hold_up_exit(protocol):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        played = play(
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_TIMEOUT="1000000",  # far longer than a test may take
        )
    assert played.stdout == "loaded\n"
