"""A small repository in a real sandbox, and one agent run in it."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from machinist_agent_runner.executors.contract import Call
from machinist_events.policy import Environment
from machinist_gateway.permit import Allowance
from machinist_sandbox.contract import Sandbox, Source, Workspace
from machinist_screening.secrets import Secrets
from tests.sandbox.fixtures import IMAGE

KEY = "real-key-that-stays-outside"
PROMPT = "# Role: implementer (round 1)\n\nDo the 'work', 100%."
ENVIRONMENT = Environment(image=IMAGE)


class Finding(msgspec.Struct):
    severity: Literal["blocker", "minor"]
    line: Annotated[int, msgspec.Meta(ge=1, description="Where.")] | None = None


class Answer(msgspec.Struct):
    summary: str
    findings: list[Finding] = []


def answer_schema():
    definitions = msgspec.json.schema(Answer)["$defs"]
    return definitions.pop("Answer") | {"$defs": definitions}


def make_call(**changes):
    fields = {
        "run_id": "run-1",
        "role": "implementer",
        "round": 1,
        "prompt": PROMPT,
        "facts": b'{"issue": 12}',
        "schema": answer_schema(),
        "model": None,
        "read_only": False,
        "timeout_s": 60,
        "allowance": Allowance(1_000_000),
        "on_activity": lambda _: None,
        "redact": Secrets([KEY]).redact,
    }
    return Call(**fields | changes)


def make_source(folder, files):
    def git(*arguments):
        identity = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.org"]
        env = {"PATH": os.environ["PATH"]}
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=folder, env=env, text=True
        )

    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "Start")
    git("clone", "-q", "--bare", ".", "bare.git")
    head = git("rev-parse", "HEAD").strip()
    return Source("acme/shop", folder / "bare.git", head, head)


@dataclass
class Bench:
    sandbox: Sandbox
    source: Source
    home: Path
    read_only_workspace: Workspace

    def workspace(self):
        return self.sandbox.workspace(self.source, ENVIRONMENT, setup="none", read_only=False)

    async def run(self, executor, workspace=None, **changes):
        await executor.check(self.sandbox, ENVIRONMENT)
        call = make_call(read_only=workspace is None, **changes)
        return await executor.run(call, workspace or self.read_only_workspace, ENVIRONMENT)
