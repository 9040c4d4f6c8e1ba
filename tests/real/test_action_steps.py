"""The steps of action.yml, from the installation on, in the Docker sandbox."""

import json
import shutil
import subprocess

from machinist_cli.onboarding import workflow
from machinist_config import settings
from machinist_testkit.agent.script import Turn
from tests.actions.runner import CHECKOUT, LABEL, Runner, labelled
from tests.sandbox.fixtures import IMAGE, require

HOSTILE = "$(touch pwned) `touch pwned` ${{ github.token }}\n::error::forged"


def checkout_of_the_action(folder):
    folder.mkdir()
    for name in ("action.yml", "pyproject.toml", "constraints.txt", "README.md"):
        (CHECKOUT / name).copy_into(folder)
    for name in ("cli", "libs", "services", "scripts"):
        shutil.copytree(CHECKOUT / name, folder / name)
    return folder


def test_the_label_alone_runs_everything_and_a_second_runner_resumes_from_the_artifact(scene):
    require("docker")
    scene.repository(title=HOSTILE.partition("\n")[0], body=HOSTILE)
    source = checkout_of_the_action(scene.folder / "action")
    text = workflow.text(None, LABEL, "claude")
    config = (
        f'[github]\nwrite_interval = "0s"\n[sandbox]\nhelper_image = "{IMAGE}"\n'
        f'[executors.scripted]\ncommand = ["{scene.folder}/agent"]\n'
    )

    scene.repo.push_refusal = "Commits must have verified signatures."
    first = Runner(scene, text, source, labelled(scene), config).play()
    assert (first.has_failed, first.outputs["outcome"]) == (True, "blocked"), first.log
    assert scene.issue.labels == ["machinist:blocked"]
    assert sorted(name.rpartition(".")[2] for name in first.uploaded) == ["bundle", "jsonl"]
    built = json.loads(first.outputs["status"])["head_sha"]

    scene.repo.push_refusal = None
    scene.agents(planner=Turn(exit_code=1), implementer=Turn(exit_code=1))
    second = Runner(scene, text, source, labelled(scene), config).play()
    assert (second.has_failed, second.outputs["outcome"]) == (False, "ready-for-review"), second.log
    assert second.outputs["head-sha"] == scene.repo.branches[scene.branch] == built
    assert (second.outputs["pull-request"], scene.pull.draft) == (scene.pull.url, False)
    assert scene.issue.labels == ["machinist:ready-for-review"]
    assert [comment.author for comment in scene.issue.comments] == ["github-actions[bot]"]
    assert second.uploaded["events.jsonl"].startswith(first.uploaded["events.jsonl"])
    assert b'"sandbox":"docker"' in second.uploaded["events.jsonl"]
    assert scene.pull.url in (second.folder / "summary").read_text()
    assert not list(scene.folder.glob("runner-*/pwned"))


def test_the_home_gets_the_app_and_each_agent_that_is_named(scene):
    npm = scene.folder / "bin" / "npm"
    npm.parent.mkdir()
    npm.write_text('#!/bin/sh\necho "$@"\n')
    npm.chmod(0o755)
    inputs = {
        "APP_ID": "7",
        "PRIVATE_KEY": "a key",
        "EXECUTOR": "claude",
        "CONFIG": "[roles.scribe]\r\nexecutor='Codex'",
        "PATH": f"{npm.parent}:{scene.env['PATH']}",
    }
    script = CHECKOUT / "scripts/action-home"
    calls = subprocess.check_output([script], env=scene.env | inputs, text=True).splitlines()

    assert [call.split()[-1] for call in calls] == ["@anthropic-ai/claude-code", "@openai/codex"]
    loaded = settings.load(scene.home)
    assert (loaded.sandbox.kind, loaded.github.app_id) == ("docker", "7")
    assert loaded.github.private_key_file.stat().st_mode & 0o077 == 0
