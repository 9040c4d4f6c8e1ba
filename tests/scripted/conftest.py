import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from machinist_testkit.agent.script import write_agent


class Played(NamedTuple):
    exit_code: int
    text: str | None

    @property
    def answer(self):
        return json.loads(self.text)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def play(tmp_path, workspace):
    """Runs a script's agent as the runner would, on a Python that cannot import our packages."""

    def play(script, role, *, round=0, findings=(), prompt="the prompt"):
        facts, output = tmp_path / "input.json", tmp_path / "output.json"
        facts.write_text(json.dumps({"findings": findings}))
        output.unlink(missing_ok=True)
        environment = {
            "PATH": f"{Path(sys.executable).resolve().parent}:{os.defpath}",
            "MACHINIST_ROLE": role,
            "MACHINIST_ROUND": str(round),
            "MACHINIST_INPUT": str(facts),
            "MACHINIST_OUTPUT": str(output),
        }
        agent = write_agent(tmp_path / "bin" / "agent", script)
        done = subprocess.run([agent], cwd=workspace, env=environment, input=prompt, text=True)
        return Played(done.returncode, output.read_text() if output.exists() else None)

    return play
