import json

import pytest

from machinist_events.usage import Tokens
from machinist_gateway.diagnosis import PAUSE_MAX_S, diagnose
from machinist_gateway.inference import vet
from machinist_gateway.meter import Meter
from machinist_gateway.permit import Upstream
from machinist_gateway.wire import RefusedError

LINK = "https://example.org/a"
UPSTREAM = Upstream("anthropic", "https://example.org", frozendict(), "CLAUDE_CODE_OAUTH_TOKEN")
NOW_S = 1_800_000_000  # 2027-01-15 08:00 UTC


def saying(part):
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"type": "web_fetch_20250910"}]},
        {"tools": [{"type": "code_execution_20250825"}]},
        {"tools": [{"type": "mcp", "server_url": LINK}]},
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
        {"tools": [{"type": "a_tool_of_next_year"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "file_search"}]}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "code_interpreter"}]}]},
        saying({"type": "tool_addition", "tool": {"type": "web_search_20250305"}}),
        {"mcp_servers": [{"url": LINK}]},
        {"web_search_options": {}},
        {"background": True},
        {"prompt": {"id": "pmpt_1"}},
        {"model": "gpt-5-search-api"},
        saying({"type": "document", "source": {"type": "url", "url": LINK}}),
        saying({"type": "image_url", "image_url": {"url": LINK}}),
        saying({"type": "input_image", "image_url": LINK}),
        saying({"type": "input_file", "file_url": LINK}),
        saying({"type": "input_file", "file_id": "file_1"}),
        ["not", "an", "object"],
    ],
    ids=json.dumps,
)
def test_a_request_that_would_make_the_vendor_act_is_refused(body):
    with pytest.raises(RefusedError):
        vet("/responses", json.dumps(body).encode())


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"name": "Bash"}, {"type": "function"}, {"type": "text_editor_20250728"}]},
        {"tools": [{"name": "t", "input_schema": {"default": {"file_url": LINK}}}]},
        {"background": False, "mcp_servers": []},
        saying({"type": "tool_use", "input": {"tools": [{"type": "web_search"}]}}),
        saying({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}),
        saying({"type": "text", "text": f"web_search {LINK}"}),
    ],
    ids=json.dumps,
)
def test_an_ordinary_request_passes_unchanged(body):
    assert vet("/responses", json.dumps(body).encode()) == body


def test_a_request_nested_without_end_is_refused():
    with pytest.raises(RefusedError):
        vet("/responses", b'{"a":' + b"[" * 1_000_000)


def test_tokens_written_to_the_cache_count_as_input_and_later_figures_win():
    meter = Meter(0)
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 70, "cache_read_input_tokens": 9}
    for event in (
        {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 30}},
    ):
        meter.read_lines(f"data:{json.dumps(event)}\r\n\r\n".encode())
    assert meter.tokens == Tokens(75, 9, 30)


def test_a_reply_without_usage_is_charged_by_its_size():
    meter = Meter(400)
    meter.read_whole(json.dumps({"content": "x" * 785}).encode())
    assert meter.tokens == Tokens(100, 0, 200)


@pytest.mark.parametrize(
    ("status", "error", "kind", "named"),
    [
        (401, {}, "permanent", "CLAUDE_CODE_OAUTH_TOKEN"),
        (402, {}, "permanent", "CLAUDE_CODE_OAUTH_TOKEN"),
        (403, {}, "permanent", "CLAUDE_CODE_OAUTH_TOKEN"),
        (400, {"message": "Your credit balance is too low"}, "permanent", "credit"),
        (429, {"code": "insufficient_quota"}, "permanent", "credit"),
        (404, {"message": "model: none"}, "permanent", "model's name"),
        (400, {"message": "Unknown field: rate_limit"}, "transient", "status"),
        (429, {}, "limit", "resets"),
        (400, {"message": "You have reached your API usage limits"}, "limit", "resets"),
        (200, {"code": "rate_limit_exceeded"}, "limit", "resets"),
        (529, {"type": "overloaded_error"}, "transient", "ANTHROPIC_BASE_URL"),
        (502, "<html>", "transient", "ANTHROPIC_BASE_URL"),
    ],
)
def test_a_failure_is_sorted_by_what_would_mend_it(status, error, kind, named):
    fault = diagnose(UPSTREAM, status, {}, error, NOW_S)
    assert fault.kind == kind
    assert named in fault.remedy


@pytest.mark.parametrize(
    ("headers", "pause_s"),
    [
        ({}, 30),
        ({"retry-after": "soon"}, 30),
        ({"retry-after": "0"}, 1),
        ({"retry-after": "120", "x-ratelimit-reset-tokens": "5s"}, 120),
        ({"retry-after": "Fri, 15 Jan 2027 08:02:00 GMT"}, 120),
        ({"retry-after": "99999999"}, PAUSE_MAX_S),
        ({"anthropic-ratelimit-tokens-reset": "2027-01-15T08:00:45Z"}, 45),
        ({"anthropic-ratelimit-unified-reset": str(NOW_S + 3600)}, 3600),
        (
            {
                "x-ratelimit-reset-requests": "2s",
                "x-ratelimit-reset-tokens": "6m0s",
                "x-ratelimit-remaining-tokens": "0",
            },
            360,
        ),
    ],
)
def test_a_limit_pauses_for_as_long_as_the_vendor_says(headers, pause_s):
    assert diagnose(UPSTREAM, 429, headers, {}, NOW_S).pause_s == pause_s
