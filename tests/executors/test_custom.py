import json
import os

import pytest

from machinist_agent_runner.executors.choice import make_executor
from machinist_events.faults import FaultError
from machinist_testkit.model import ScriptedModel
from machinist_testkit.model_dialects import TOKENS_PER_CALL
from tests.executors.harness import ENVIRONMENT, KEY, PROMPT, answer_schema

pytestmark = pytest.mark.asyncio(loop_scope="module")

ANSWER = 'echo {} >"$MACHINIST_OUTPUT"'
AGENT = """
import json, os, sys, urllib.request
env = dict(os.environ)
headers = {"x-api-key": env["ANTHROPIC_API_KEY"]}
request = urllib.request.Request(env["ANTHROPIC_BASE_URL"] + "/v1/messages", b"{}", headers)
seen = {"env": env, "prompt": sys.stdin.read(), "model": json.load(urllib.request.urlopen(request))}
seen |= {name: json.load(open(env["MACHINIST_" + name])) for name in ("INPUT", "SCHEMA")}
print("thinking " * 50)
json.dump(seen, open(env["MACHINIST_OUTPUT"], "w"))
"""


def custom(bench, *command, **environ):
    return make_executor("mine", command, bench.home, {"PATH": os.defpath} | environ)


async def test_a_script_of_this_machine_gets_the_whole_contract_and_no_key(bench, tmp_path):
    script = tmp_path / "agent.py"
    script.write_text(AGENT)
    activity = []
    with ScriptedModel([{"text": "hello"}]) as model:
        keys = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        executor = custom(bench, "python3", str(script), **keys)
        reply = await bench.run(executor, model="chosen", on_activity=activity.append)
    seen = json.loads(reply.answer)
    names = ("RUN_ID", "ROLE", "ROUND", "MODEL")
    assert [seen["env"][f"MACHINIST_{n}"] for n in names] == ["run-1", "implementer", "1", "chosen"]
    assert (seen["prompt"], seen["INPUT"], seen["SCHEMA"]) == (
        PROMPT,
        {"issue": 12},
        answer_schema(),
    )
    assert seen["model"]["content"][0]["text"] == "hello"
    assert KEY not in str(seen)
    assert "OPENAI_API_KEY" not in seen["env"]
    assert reply.traffic.tokens == TOKENS_PER_CALL
    assert [len(line.encode()) for line in activity] == [100]


async def test_a_program_on_this_machines_path_is_brought_in(bench, tmp_path):
    program = tmp_path / "my-agent"
    program.write_text(f"#!/bin/sh\n{ANSWER}\n")
    program.chmod(0o755)
    assert (await bench.run(custom(bench, "my-agent", PATH=str(tmp_path)))).answer == b"{}\n"


async def test_a_missing_program_is_refused_before_any_run(bench):
    with pytest.raises(FaultError, match=r"'no-such-agent'.*executors\.mine\.command") as caught:
        await custom(bench, "no-such-agent").check(bench.sandbox, ENVIRONMENT)
    assert caught.value.fault.kind == "permanent"


async def test_an_agent_that_answers_and_never_exits_has_answered(bench):
    assert (await bench.run(custom(bench, "sh", "-c", f"{ANSWER}; sleep 99"))).answer == b"{}\n"


async def test_no_cut_shows_a_part_of_a_secret(bench):
    line = f"printf '%085d{KEY}\\n'; printf '{KEY}%0585d' >&2; exit 1"
    activity = []
    reply = await bench.run(custom(bench, "sh", "-c", line), on_activity=activity.append)
    assert activity == ["0" * 85 + "[redacted]"]
    assert reply.answer.cause.endswith(": [redacted]" + "0" * 585)


async def test_a_flood_of_output_is_no_flood_of_progress(bench):
    activity = []
    reply = await bench.run(custom(bench, "seq", "20000"), on_activity=activity.append)
    assert activity[0] == "1"
    assert len(activity) < 1000
    assert len(reply.transcript.split()) == 20000


@pytest.mark.parametrize(
    ("line", "timeout_s", "cause"),
    [
        ("true", 30, "ended without an answer."),
        (f"{ANSWER}; seq 9999 >&2; echo broken >&2; exit 3", 30, "9998 9999 broken"),
        ("sleep 99", 0.2, "timed out after 0.2s."),
    ],
    ids=["silence", "exit", "timeout"],
)
async def test_any_other_ending_is_a_transient_fault_with_its_cause(bench, line, timeout_s, cause):
    fault = (await bench.run(custom(bench, "sh", "-c", line), timeout_s=timeout_s)).answer
    assert fault.kind == "transient"
    assert fault.cause.endswith(cause)
    assert len(fault.cause) < 700
