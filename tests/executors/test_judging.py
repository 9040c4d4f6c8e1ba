"""What needs no sandbox: keys, schemas, and the reading of an agent's events."""

import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from machinist_agent_runner.executors.choice import make_executor
from machinist_agent_runner.executors.claude import ClaudeCode
from machinist_agent_runner.executors.codex import Codex
from machinist_agent_runner.executors.ending import judge
from machinist_agent_runner.executors.keys import find_upstream
from machinist_agent_runner.executors.schemas import strict
from machinist_events.faults import Fault, FaultError
from machinist_gateway.permit import Traffic
from machinist_sandbox.contract import Outcome
from tests.executors.harness import ENVIRONMENT, Answer, answer_schema, make_call

MESSAGE = {"type": "item.completed", "item": {"type": "agent_message", "text": "{}"}}
SUCCESS = {"type": "result", "is_error": False, "structured_output": {}}


def verdict(agent_type, events, exit_code=0, ended_by="exit", model_fault=None):
    call = make_call()
    agent = agent_type(call, None)
    for line in (b"a warning", b"[1]", *(json.dumps(event).encode() for event in events)):
        agent.on_line(line)
    outcome = Outcome(
        exit_code=exit_code,
        ended_by=ended_by,
        stdout=b"",
        stderr=b"",
        answer=None,
        traffic=Traffic(model_fault=model_fault),
        duration_s=1,
    )
    return judge(call, outcome, agent.answer, agent.complaint)


@pytest.mark.parametrize(
    ("agent", "events", "cause"),
    [
        (ClaudeCode, [], "without an answer"),
        (ClaudeCode, [SUCCESS | {"is_error": True, "result": "API Error"}], "API Error"),
        (ClaudeCode, [SUCCESS | {"structured_output": None}, SUCCESS], "without an answer"),
        (Codex, [], "without an answer"),
        (Codex, [MESSAGE], "without an answer"),
        (Codex, [MESSAGE, {"type": "turn.failed", "error": {"message": "lost"}}], "lost"),
    ],
)
def test_exit_zero_with_an_error_or_in_silence_is_a_fault(agent, events, cause):
    fault = verdict(agent, events)
    assert fault.kind == "transient"
    assert cause in fault.cause


def test_a_warning_from_codex_does_not_spoil_its_answer():
    events = [{"type": "error", "message": "retrying"}, MESSAGE, {"type": "turn.completed"}]
    assert verdict(Codex, events) == b"{}"


def test_the_gateways_account_of_a_failure_comes_first_unless_memory_ran_out():
    limit = Fault("limit", "Slow down.", "Wait.", 30)
    assert verdict(ClaudeCode, [], 1, model_fault=limit) == limit
    assert verdict(ClaudeCode, [SUCCESS], model_fault=limit) == b"{}"
    assert "memory" in verdict(ClaudeCode, [SUCCESS], None, "memory", limit).cause


def test_the_strict_schema_is_closed_and_its_answers_fit_the_original():
    schema = strict(answer_schema())
    assert schema["properties"]["findings"]["items"] == {
        "type": "object",
        "properties": {
            "severity": {"type": "string", "enum": ["blocker", "minor"]},
            "line": {
                "anyOf": [
                    {"type": "integer", "description": "Where. (minimum: 1)"},
                    {"type": "null"},
                ]
            },
        },
        "required": ["severity", "line"],
        "additionalProperties": False,
    }
    assert set(schema) == {"type", "properties", "required", "additionalProperties"}
    answer = {"summary": "", "findings": [{"severity": "minor", "line": None}]}
    jsonschema.validate(answer, schema)
    assert msgspec.to_builtins(msgspec.convert(answer, Answer)) == answer


@pytest.mark.parametrize(
    ("environ", "headers"),
    [
        ({"ANTHROPIC_API_KEY": " key\r\n", "CLAUDE_CODE_OAUTH_TOKEN": "b"}, {"x-api-key": "key"}),
        ({"ANTHROPIC_API_KEY": "a", "ANTHROPIC_AUTH_TOKEN": "b"}, {"authorization": "Bearer b"}),
        (
            {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "c"},
            {"authorization": "Bearer c", "anthropic-beta": "oauth-2025-04-20"},
        ),
    ],
)
def test_each_variable_becomes_the_header_that_the_vendor_expects(environ, headers):
    assert find_upstream("anthropic", environ).headers == headers


@pytest.mark.parametrize(
    ("name", "environ", "named"),
    [
        ("claude", {}, "ANTHROPIC_API_KEY"),
        ("codex", {"ANTHROPIC_API_KEY": "hidden"}, "OPENAI_API_KEY"),
        ("codex", {"OPENAI_API_KEY": "hidden\nline"}, "OPENAI_API_KEY"),
        ("codex", {"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "models.test"}, "OPENAI_BASE_URL"),
        ("codex", {"OPENAI_API_KEY": "a", "OPENAI_BASE_URL": "http://a:hidden@b"}, "BASE_URL"),
        ("gemini", {}, "executors.gemini.command"),
    ],
)
async def test_a_missing_or_bad_key_is_one_clear_refusal(name, environ, named):
    with pytest.raises(FaultError, match=named) as caught:
        await make_executor(name, None, Path(), environ).check(None, ENVIRONMENT)
    assert caught.value.fault.kind == "permanent"
    assert "hidden" not in str(caught.value)


async def test_claude_code_is_refused_an_image_without_bash():
    class Alpine:
        async def finds(self, environment, program):
            return program == "sh"

    executor = make_executor("claude", None, Path(), {"ANTHROPIC_API_KEY": "key"})
    with pytest.raises(FaultError, match="needs bash"):
        await executor.check(Alpine(), ENVIRONMENT)
