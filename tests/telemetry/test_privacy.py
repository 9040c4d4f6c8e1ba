"""What `serve` writes for a collector of logs, and the collector's own credentials."""

import json
import os
import subprocess
import sys

import pytest

from machinist_screening.secrets import held_values
from machinist_telemetry.context import Anchor
from tests.telemetry.plot import PLANTED

PROGRAM = """
import logging, sys, warnings
from machinist_cli import logs
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_telemetry.context import Anchor, Scope

logs.set_up(sys.argv[1])
text, ours = sys.argv[2], logging.getLogger("machinist_gate")
with Scope("gate", Anchor.of("run_1")):
    say("100% done.", text)
ours.warning("%s failed %d times: %s", IssueRef("acme/shop", 1), 2, FaultError(text, text))
ours.warning("by name: %(text)s", {"text": text})
ours.warning(ValueError(text))
try:
    raise ExceptionGroup(text, [KeyError(text)]) from OSError(text)
except Exception:
    ours.exception("%r went wrong", text)
logging.getLogger("asyncio").error(f"in a callback of {text}")
warnings.warn(text)
"""


def stderr_of(command, home):
    return subprocess.run(
        [sys.executable, "-c", PROGRAM, command, PLANTED],
        env=os.environ | {"MACHINIST_HOME": str(home)},
        capture_output=True,
        text=True,
        check=True,
    ).stderr


def test_what_may_be_quoted_goes_to_the_homes_log_and_never_to_a_collector(tmp_path):
    collected = stderr_of("serve", tmp_path)
    assert PLANTED not in collected
    said, warned, *others = map(json.loads, collected.splitlines())
    assert (said["message"], said["trace_id"]) == ("100% done.", Anchor.of("run_1").trace_id)
    assert warned["message"] == "acme/shop#1 failed 2 times: <FaultError>"
    assert others[2]["exception"] == "KeyError"
    kept = (tmp_path / "machinist.log").read_text().splitlines()
    assert [PLANTED in line for line in kept] == [True] * (2 + len(others))


def test_a_person_who_watches_a_server_is_told_everything_once(tmp_path):
    said, warned, *_ = stderr_of("start", tmp_path).splitlines()
    assert said == f"100% done. {PLANTED}"
    assert warned == f"acme/shop#1 failed 2 times: {PLANTED}. {PLANTED}"


@pytest.mark.parametrize(
    ("name", "value", "held"),
    [
        ("HEADERS", "Authorization=Basic%20dXNlcjpwdw==", ["dXNlcjpwdw=="]),
        (
            "HEADERS",
            "authorization=Bearer plainwords, x-team = Zq81kTw0",
            ["plainwords", "Zq81kTw0"],
        ),
        ("TRACES_HEADERS", "x-scope-orgid=production,api-key=lowercase\n", ["lowercase"]),
        ("METRICS_HEADERS", ",junk,empty=", []),
        ("ENDPOINT", "https://user:pass%2Fword@localhost", ["pass/word"]),
        ("CLIENT_KEY", "/etc/collector/client.key", []),
    ],
)
def test_the_collectors_credentials_are_held_as_secrets_but_a_tenants_name_is_not(
    name, value, held
):
    assert held_values({f"OTEL_EXPORTER_OTLP_{name}": value}) == held
