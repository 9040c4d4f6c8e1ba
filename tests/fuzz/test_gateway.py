"""What an agent or a vendor sends through the gateway, in any shape and cut anywhere."""

import json

import msgspec
from hypothesis import strategies as st

from machinist_events.usage import Tokens
from machinist_gateway.diagnosis import PAUSE_MAX_S, diagnose
from machinist_gateway.hosts import Destination, covers
from machinist_gateway.inference import CHAT, vet
from machinist_gateway.meter import Meter
from machinist_gateway.permit import Upstream
from machinist_gateway.wire import RefusedError
from tests.fuzz.texts import fuzz, json_of, made_of, refusable

COUNTS = ["input_tokens", "output_tokens", "cached_tokens", "prompt_tokens_details"]
EVENTS = json_of([*COUNTS, "usage", "type", "delta", "message", "error"], "message_start", "\ud800")
UPSTREAM = Upstream("anthropic", "http://127.0.0.1", frozendict())


@fuzz(st.lists(EVENTS, max_size=3), st.dictionaries(st.sampled_from(COUNTS), EVENTS, max_size=3))
def test_no_reply_gives_a_count_that_is_negative_or_that_the_log_cannot_hold(events, usage):
    meter = Meter(request_bytes=400)
    for event in (*events, {"usage": usage}):
        meter.read_lines(f"data: {json.dumps(event)}\r\n\r\n".encode())
    tokens = meter.tokens
    assert min(tokens.input, tokens.cached, tokens.output) >= 0
    assert msgspec.json.decode(msgspec.json.encode(tokens), type=Tokens) == tokens


def test_a_reply_that_is_nested_without_end_is_not_free():
    meter = Meter(request_bytes=400)
    meter.read_whole(b'{"delta":' + b"[" * 2_000 + b"]" * 2_000 + b"}")
    assert meter.tokens.total > 1_000


PARTS = ["tools", "type", "source", "image_url", "url", "stream", "model", "input", "messages"]


@fuzz(json_of(PARTS, "url", "shell", "tool_use", "data:", "\ud800"))
def test_a_request_that_passes_can_be_sent_and_hides_no_hosted_tool(part):
    with refusable("would act outside|must be an uncompressed JSON", RefusedError):
        passed = vet(CHAT, json.dumps({"messages": [part], "tools": part}).encode())
        assert vet(CHAT, msgspec.json.encode(passed)) == passed
        with refusable("web_search", RefusedError):
            hosted = {"messages": [part, {"tools": [part, {"type": "web_search"}]}]}
            assert not vet(CHAT, json.dumps(hosted).encode())


WAITS = made_of(
    *("1", "-", "nan", "inf", "e", "9" * 30, "s", "0001-01-01T00:00:00", "+23:59", "9999-12-31"),
    *("Thu, 07 Jan ", "2027", " 08:00:00 ", "GMT"),
    most=4,
)


@fuzz(WAITS, EVENTS)
def test_any_rate_limit_is_a_pause_of_a_sensible_length(wait, error):
    fault = diagnose(UPSTREAM, 429, {"retry-after": wait}, error, now_s=1_800_000_000)
    assert 1 <= fault.pause_s <= PAUSE_MAX_S


@fuzz(made_of("a", "A", ".", ":", "80", "65536", "[", "]", "::1", "@", "/", "%", "*", most=5))
def test_a_host_is_refused_or_is_covered_by_the_rule_that_we_suggest_for_it(authority):
    with refusable("", ValueError):
        destination = Destination.parse(authority, 443)
        assert covers([str(destination)], destination)
        assert not covers(["other.test"], destination)
