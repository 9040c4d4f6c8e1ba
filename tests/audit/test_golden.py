"""Logs as releases wrote them. They must open for ever, so none is ever written again: add more.

If one differs from what the rules decide, and the change is meant, raise `RULES`.
"""

import json
from pathlib import Path

import msgspec
import pytest

from machinist_events.chain import Tip, follow
from machinist_events.status import Status
from machinist_orchestrator.core.evolve import fold
from machinist_orchestrator.core.state import RULES
from tests.audit.logs import verified

GOLDEN = sorted((Path(__file__).parent / "golden").glob("*.jsonl"))


@pytest.mark.parametrize("file", GOLDEN, ids=lambda file: file.stem)
def test_a_golden_log_verifies_and_gives_the_status_that_it_gave(file):
    data = file.read_bytes()
    assert RULES not in verified(data).other_rules
    status = json.loads(msgspec.json.encode(Status.of(fold(None, follow(Tip(), data)[0]))))
    then = json.loads(file.with_suffix(".json").read_text())
    assert {key: status[key] for key in then} == then


def test_todays_rules_have_golden_logs():
    assert any(not verified(file.read_bytes()).other_rules for file in GOLDEN)
