"""Whole runs in which the real Claude Code and Codex play every role, against a scripted model."""

import json
import os
import shlex
import subprocess
from collections import Counter

import pytest
from jsonschema import validate

from machinist_events.steps import ROLES
from machinist_testkit.model_dialects import TOKENS_PER_CALL
from tests.real.vendors import KEY, answer, fact, program, serving

TYPO = {
    "severity": "blocker",
    "title": "The world is misspelt",
    "detail": "It reads wrold.",
    "path": "greeting.txt",
    "line": 1,
}


def proofread(request):
    """The reviewer's finding follows from what its shell shows, and the verdict from its id."""
    match request.role, request.results:
        case "implementer", []:
            return {"shell": "echo 'hello, wrold' > greeting.txt"}
        case "fixer", []:
            return {"shell": "sed -i s/wrold/world/ greeting.txt"}
        case "reviewer.correctness", []:
            return {"shell": "cat greeting.txt; env"}
        case "reviewer.correctness", [seen]:
            return {"json": {"findings": [TYPO] if "wrold" in seen else []}}
        case "challenger", _:
            [raised] = fact(request, "findings")
            verdict = {"id": raised["id"], "verdict": "confirmed", "reason": "So it does."}
            return {"json": {"verdicts": [verdict]}}
    return answer(request)


def held_to_its_schema(request):
    """Like the vendor, it gives Codex no answer but one that fits the schema that Codex sent."""
    step = proofread(request)
    if "json" in step and request.path.endswith("/responses"):
        validate(step["json"], request.body["text"]["format"]["schema"])
    return step


def put_on_path(scene, name):
    """Behind a wrapper script, as a version manager installs it. Returns the wrapper's log."""
    folder, log = scene.folder / "bin", scene.folder / "wrapper.log"
    folder.mkdir()
    quoted_log, quoted_program = shlex.quote(str(log)), shlex.quote(str(program(name)))
    (folder / name).write_text(f'#!/bin/sh\necho "$@" >>{quoted_log}\nexec {quoted_program} "$@"\n')
    (folder / name).chmod(0o755)
    scene.env["PATH"] = f"{folder}{os.pathsep}{scene.env['PATH']}"
    return log


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_an_agent_program_builds_reviews_and_repairs_a_change(each_scene, name):
    scene = each_scene
    version = subprocess.check_output([program(name), "--version"], text=True).split()
    wrapper_log = put_on_path(scene, name)
    scene.configure('[roles.scribe]\nmodel = "small-model"\n', executor=name)
    with serving(scene, held_to_its_schema) as model:
        run = scene.run().exits(0)

    assert scene.repo.files(scene.branch)["greeting.txt"] == "hello, world\n"
    assert scene.repo.files(scene.branch).keys() == scene.repo.files().keys()
    assert (scene.issue.labels, scene.pull.draft) == (["machinist:ready-for-review"], False)
    assert "misspelt** (correctness, blocker, **confirmed**)" in scene.pull.body
    assert set(wrapper_log.read_text().splitlines()) == {"--version"}

    events = scene.events()
    assert [event for event in events if event["type"] == "step.failed"] == []
    assert_provenance(events, model, name, version, scene.kind)
    assert_tokens_are_shown(scene, Counter(request.role for request in model.requests))

    header, value = ("x-api-key", KEY) if name == "claude" else ("authorization", f"Bearer {KEY}")
    assert {request.headers[header] for request in model.requests} == {value}
    heard = json.dumps([request.body for request in model.requests])
    assert "_BASE_URL=http://127.0.0.1:3128/" in heard, "the reviewer printed its environment"
    published = (
        scene.pull.title,
        scene.pull.body,
        scene.comment.body,
        scene.repo.commits(scene.branch),
    )
    assert KEY not in repr((heard, events, published, run.stdout, run.stderr))


def assert_provenance(events, model, name, version, sandbox):
    asked_for = {request.role: request.body["model"] for request in model.requests}
    assert asked_for.keys() == set(ROLES)
    assert asked_for["scribe"] == "small-model" != asked_for["planner"]
    kinds = {event["step"]: event["kind"] for event in events if event["type"] == "step.requested"}
    results = [e for e in events if e["type"] == "step.succeeded" and kinds[e["step"]] in ROLES]
    assert {kinds[event["step"]] for event in results} == set(ROLES)
    for event in results:
        provenance = event["provenance"]
        assert (provenance["executor"], provenance["sandbox"]) == (name, sandbox)
        assert provenance["version"] in version
        assert provenance["model"] == asked_for[kinds[event["step"]]]


def assert_tokens_are_shown(scene, calls):
    each = {name: getattr(TOKENS_PER_CALL, name) for name in ("input", "cached", "output")}
    spent = {role: {name: n * count for name, n in each.items()} for role, count in calls.items()}
    status = scene.status()
    assert (status["tokens"], status["repairs"]) == (spent, 1)
    text = scene.start("status", scene.issue.url).exits(0).stdout
    for role, tokens in spent.items():
        figures = [f"{n:,}" for n in (*tokens.values(), sum(tokens.values()))]
        assert f" {role}: {figures[-1]}\n" in text
        assert f"| {role} | {' | '.join(figures)} |" in scene.pull.body
    assert f" {calls.total() * TOKENS_PER_CALL.total:,} |" in scene.pull.body
