"""The real Claude Code and Codex, in each real sandbox, against the scripted model."""

import json
import os
from contextlib import contextmanager
from importlib.util import find_spec

import pytest

from machinist_agent_runner.executors.choice import make_executor
from machinist_gateway.permit import Allowance
from machinist_sandbox.contract import Command
from machinist_testkit.model import ScriptedModel
from machinist_testkit.model_dialects import TOKENS_PER_CALL
from tests.executors.harness import KEY, PROMPT

pytestmark = pytest.mark.asyncio(loop_scope="module")

ANSWER = {"summary": "done", "findings": []}
DONE = {"json": ANSWER}
PATCH = "*** Begin Patch\n*** Update File: greeting.txt\n@@\n-hello\n+goodbye\n*** End Patch"
PATCH_STEP = {"tool": "exec", "input": f"text(await tools.apply_patch({json.dumps(PATCH)}))"}
FILE = {"file_path": "/workspace/greeting.txt"}
EDITS = {
    "claude": [
        {"tool": "Read", "input": FILE},
        {"tool": "Edit", "input": FILE | {"old_string": "hello", "new_string": "goodbye"}},
    ],
    "codex": [PATCH_STEP],
}


@pytest.fixture(params=["claude", "codex"])
def name(request):
    if not find_spec({"claude": "claude_agent_sdk", "codex": "codex_cli_bin"}[request.param]):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@contextmanager
def agent(name, bench, script, keys=("ANTHROPIC_API_KEY", "OPENAI_API_KEY")):
    with ScriptedModel(script) as model:
        environ = {"PATH": os.devnull, **dict.fromkeys(keys, KEY)}
        environ |= {"ANTHROPIC_BASE_URL": model.url, "OPENAI_BASE_URL": f"{model.url}/v1"}
        yield make_executor(name, None, bench.home, environ), model


async def shell(workspace, line):
    return (await workspace.run(Command(argv=["sh", "-c", line], timeout_s=30))).stdout.decode()


async def test_an_agent_edits_a_file_and_answers(bench, name):
    activity = []
    script = [*EDITS[name], {"shell": "git status --short"}, DONE]
    with agent(name, bench, script) as (executor, model):
        async with bench.workspace() as workspace:
            reply = await bench.run(executor, workspace, on_activity=activity.append)
            changes = await shell(workspace, "git status --short; cat greeting.txt")
    assert json.loads(reply.answer) == ANSWER
    assert changes == " M greeting.txt\ngoodbye\n"
    assert PROMPT in model.requests[0].prompt
    assert (model.requests[0].role, model.requests[0].round) == ("implementer", 1)
    assert reply.traffic.tokens.total == len(script) * TOKENS_PER_CALL.total
    assert (reply.traffic.refused, reply.model) == ({}, model.requests[0].body["model"])
    assert reply.version[0].isdigit()
    assert "edit /workspace/greeting.txt" in activity
    assert any(line.startswith("$") and "git status" in line for line in activity)


async def test_a_read_only_role_has_a_shell_and_cannot_edit(bench, name):
    shell = "exec 2>&1; echo x >greeting.txt; git log --format=%s; cat greeting.txt"
    steps = [*EDITS[name], {"shell": shell}]

    def script(request):
        return steps[request.tool_results] if request.tool_results < len(steps) else DONE

    with agent(name, bench, script) as (executor, model):
        reply = await bench.run(executor)
    assert json.loads(reply.answer) == ANSWER
    assert "Read-only file system" in model.requests[-1].results[-1]
    assert "Start\nhello" in model.requests[-1].results[-1]
    if name == "claude":
        assert not {"Edit", "Write"} & {tool["name"] for tool in model.requests[0].body["tools"]}


async def test_neither_the_key_nor_the_repositorys_agent_configuration_gets_in(bench, name):
    look = "env; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | sort -u; ls /tmp; echo looked"
    plant_at_home = (
        "mkdir ~/.codex ~/.claude; cp AGENTS.md ~/.codex; cp -r CLAUDE.md .claude/* ~/.claude; "
        "cp .claude/settings.json ~/.claude.json"
    )
    read = {"tool": "Read", "input": {"file_path": "/workspace/src/code.txt"}}
    script = [*([read] if name == "claude" else []), {"shell": look}, DONE]
    with agent(name, bench, script) as (executor, model):
        async with bench.workspace() as workspace:
            await shell(workspace, plant_at_home)
            reply = await bench.run(executor, workspace, model="chosen-model")
    seen = json.dumps([request.body for request in model.requests]) + reply.transcript.decode()
    assert "_API_KEY=machinist-" in model.requests[-1].results[-1]
    assert KEY not in seen
    assert "PLANTED" not in seen
    assert all(KEY in str(request.headers) for request in model.requests)
    assert reply.model == "chosen-model"


async def test_an_error_from_the_model_is_a_fault_and_never_an_answer(bench, name):
    with agent(name, bench, [{"status": 403}]) as (executor, _):
        fault = (await bench.run(executor)).answer
    assert fault.kind == "permanent"
    assert {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY"}[name] in fault.remedy


async def test_an_agent_that_exits_cleanly_without_an_answer_has_failed(bench, name):
    with agent(name, bench, [{"text": "All is well." if name == "claude" else ""}]) as (
        executor,
        _,
    ):
        fault = (await bench.run(executor)).answer
    assert fault.kind == "transient"
    assert "ended without an answer" in fault.cause


async def test_a_rate_limit_ends_the_agent_and_asks_for_a_pause(bench, name):
    script = [{"status": 429, "headers": {"retry-after": 50}}]
    with agent(name, bench, script) as (executor, model):
        reply = await bench.run(executor, timeout_s=15)
    assert (reply.answer.kind, reply.answer.pause_s) == ("limit", 50)
    assert b'"turn.failed"' in reply.transcript or b'"is_error":true' in reply.transcript
    assert len(model.requests) == 1


async def test_a_looping_agent_is_stopped_at_its_budget(bench, name):
    allowance = Allowance(3 * TOKENS_PER_CALL.total)
    with agent(name, bench, [{"shell": "true"}]) as (executor, model):
        reply = await bench.run(executor, allowance=allowance, timeout_s=15)
    assert (len(model.requests), allowance.tokens_left) == (3, 0)
    assert reply.traffic.over_budget
    assert "tokens_per_issue" in reply.answer.remedy


@pytest.mark.parametrize("name", ["claude"], indirect=True)
async def test_claude_code_works_on_a_subscription_and_corrects_a_bad_answer(bench, name):
    bad = {"json": {"summary": "done", "findings": [{"severity": "minor", "line": 0}]}}
    with agent(name, bench, [bad, DONE], ["CLAUDE_CODE_OAUTH_TOKEN"]) as (executor, model):
        reply = await bench.run(executor)
    assert json.loads(reply.answer) == ANSWER
    assert reply.traffic.refused == {}
    assert model.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert model.requests[0].headers["anthropic-beta"].count("oauth-") == 1
