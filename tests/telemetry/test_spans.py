import json
import logging

import pytest

from machinist_github.telemetry import template_of
from machinist_telemetry.context import Anchor, Scope, trace_headers
from machinist_telemetry.logs import JsonLines
from machinist_telemetry.spans import HELD_MAX, span

ROOT = Anchor.of("run_1")


def test_no_span_leaves_before_its_parent(notebook):
    with Scope("gate", ROOT), span("outer"):
        with span("middle"), span("inner"):
            pass
        assert notebook.spans == []
    outer, middle, inner = notebook.spans
    parents = [outer.parent_id, middle.parent_id, inner.parent_id]
    assert parents == [ROOT.span_id, outer.span_id, middle.span_id]


def test_a_message_names_the_anchor_and_never_a_span_that_could_be_lost(notebook):
    step = Anchor.of("run_1", "1-planner", 1)
    with Scope("gate", step), span("outer"):
        assert Anchor.in_headers(trace_headers()) == step
    assert (step.trace_id, step.span_id != ROOT.span_id) == (ROOT.trace_id, True)


@pytest.mark.parametrize("value", ["", "junk", f"00-{'0' * 32}-{'1' * 16}-01", "00-ab-cd-01"])
def test_a_malformed_traceparent_is_no_anchor(value):
    assert Anchor.in_headers({"traceparent": value}) is None


def test_work_that_belongs_to_no_assignment_leaves_no_span(notebook):
    with span("no scope"), Scope("intake"), span("idle poll"), span("GET"):
        pass
    assert notebook.spans == []


def test_an_error_is_recorded_by_its_class_alone(notebook):
    with pytest.raises(KeyError), Scope("gate", ROOT), span("work"):
        raise KeyError("a secret")
    assert notebook.spans[0].attributes == {"error.type": "KeyError"}


def test_an_agent_that_never_stops_calling_cannot_fill_the_memory(notebook):
    with Scope("agent-runner", ROOT), span("agent"):
        for _ in range(HELD_MAX + 5):
            with span("chat"):
                pass
    assert len(notebook.spans) == HELD_MAX


def test_a_log_line_is_json_with_the_trace_id_though_nothing_is_exported():
    error = ValueError("why")
    record = logging.makeLogRecord({"msg": "a\n\x1b\udc80", "exc_info": (ValueError, error, None)})
    with Scope("gate", ROOT):
        [line] = JsonLines().format(record).encode().splitlines()
    told = json.loads(line)
    assert (told["trace_id"], told["service"]) == (ROOT.trace_id, "gate")
    assert (told["message"], told["exception"]) == ("a\n\x1b\udc80", "ValueError: why")


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("", ""),
        ("/issues/12/labels/secret", "/issues/{id}/labels/{id}"),
        ("/issues/12/labels", "/issues/{id}/labels"),
        ("/collaborators/ann/permission", "/collaborators/{id}/permission"),
        ("/commits/abcdef/check-runs", "/commits/{id}/check-runs"),
        ("/rules/branches/release/next", "/rules/branches/{id}"),
    ],
)
def test_a_github_url_is_reduced_to_its_shape(path, shape):
    assert template_of(f"/repos/acme/shop{path}") == "/repos/{owner}/{repo}" + shape
