"""The makers' own agent programs in a scene, and a model that plays each role for them."""

import json
import re
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from machinist_testkit.agent.player import PLAIN_ANSWERS
from machinist_testkit.model import ScriptedModel

KEY = "real-key-that-stays-outside"
_WHEELS = {
    "claude": ("claude_agent_sdk", "_bundled/claude"),
    "codex": ("codex_cli_bin", "bin/codex"),
}


def program(name):
    module, binary = _WHEELS[name]
    if (spec := find_spec(module)) is None:
        pytest.skip(f"{name} is not installed")
    return Path(spec.origin).parent / binary


@contextmanager
def serving(scene, script):
    with ScriptedModel(script) as model:
        scene.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        scene.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{model.url}/v1"}
        yield model


def fact(request, name):
    """One of the facts of a prompt, as the model received it."""
    return json.loads(re.search(rf"<({name}-\w+)>(.*)</\1>", request.prompt, re.DOTALL)[2])


def answer(request):
    """The implementer edits through the shell and then answers. Nobody objects."""
    if request.role == "implementer" and not request.results:
        return {"shell": "echo 'hello, world' > greeting.txt"}
    return {"json": PLAIN_ANSWERS[request.role]}
