"""Whole runs of the real command, with every agent and test in a pod."""

import json

import pytest

from tests.real.vendors import KEY, answer, serving
from tests.real.test_agent_programs import put_on_path
from tests.scene import Scene, wait_for


@pytest.fixture
def scene(github, tmp_path, namespace):
    scene = Scene(github, tmp_path, "kubernetes")
    yield scene
    scene.close()


def test_claude_code_takes_an_issue_to_ready_and_never_sees_its_key(scene, namespace):
    def script(request):
        if request.role == "implementer" and not request.results:
            return {"shell": "echo 'hello, world' > greeting.txt; env"}
        return answer(request)

    put_on_path(scene, "claude")
    scene.configure(namespace.toml(), executor="claude")
    with serving(scene, script) as model:
        scene.run().exits(0)

    assert scene.repo.files(scene.branch)["greeting.txt"] == "hello, world\n"
    assert (scene.issue.labels, scene.pull.draft) == (["machinist:ready-for-review"], False)
    assert scene.events("step.failed") == []
    assert {request.headers["x-api-key"] for request in model.requests} == {KEY}
    heard = json.dumps([request.body for request in model.requests])
    assert "_BASE_URL=http://127.0.0.1:3128/" in heard, "the implementer printed its environment"
    assert KEY not in heard
    wait_for(lambda: not namespace.pods())
