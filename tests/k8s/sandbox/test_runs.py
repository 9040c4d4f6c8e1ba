"""A whole run of the real command, with every agent and test in a pod."""

import json
import shlex

import pytest

from machinist_testkit.agent.player import PLAIN_ANSWERS
from tests.real.test_agent_programs import put_on_path
from tests.real.vendors import KEY, answer, serving
from tests.scene import Scene, wait_for


@pytest.fixture
def scene(github, tmp_path, namespace):
    scene = Scene(github, tmp_path, "kubernetes")
    yield scene
    scene.close()


def implement(request):
    if request.results:
        return answer(request)
    return {"shell": "echo 'hello, world' > greeting.txt; env"}


def write_shell_agent(path):
    cases = "".join(
        f"{role}) echo {shlex.quote(json.dumps(plain))};;\n"
        for role, plain in PLAIN_ANSWERS.items()
    )
    path.write_text(f'#!/bin/sh\ncase $MACHINIST_ROLE in\n{cases}esac > "$MACHINIST_OUTPUT"\n')


@pytest.mark.timeout(480)
def test_claude_code_works_in_an_image_without_python_and_never_sees_its_key(
    scene, namespace, lean_image
):
    scene.repository({".machinist.toml": f'image = "{lean_image}"\ntest = ["sh check.sh"]\n'})
    put_on_path(scene, "claude")
    write_shell_agent(scene.folder / "agent")
    scene.configure(f'{namespace.toml()}[roles.implementer]\nexecutor = "claude"\n')
    with serving(scene, implement) as model:
        run = scene.run()
        wait_for(lambda: run.popen.poll() is not None, timeout_s=450)  # it takes fifteen pods
        run.exits(0)

    assert scene.repo.files(scene.branch)["greeting.txt"] == "hello, world\n"
    assert (scene.issue.labels, scene.pull.draft) == (["machinist:ready-for-review"], False)
    assert scene.events("step.failed") == []
    assert {request.headers["x-api-key"] for request in model.requests} == {KEY}
    heard = json.dumps([request.body for request in model.requests])
    assert "OF_THE_IMAGE=kept" in heard, "the implementer printed its environment"
    assert KEY not in heard
    assert namespace.pods() == {}
