"""The workflow and action.yml as files: actionlint, and where `uses:` comes from."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from machinist_cli.onboarding import workflow
from tests.actions.runner import CHECKOUT, LABEL

API = "https://api.github.com"
SHA = "a" * 40
ACTION = yaml.safe_load((CHECKOUT / "action.yml").read_text())


def git(folder, *arguments):
    identity = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


@pytest.fixture
def actionlint(tmp_path):
    """What it finds in a workflow, in a repository that has the action at ./machinist."""
    path = f"{os.environ['PATH']}:{CHECKOUT}/.cache/linters/bin"
    if not shutil.which("actionlint", path=path):
        pytest.skip("needs actionlint")
    git(tmp_path, "init", "-q")
    (tmp_path / "machinist").mkdir()
    (CHECKOUT / "action.yml").copy_into(tmp_path / "machinist")
    (tmp_path / workflow.FILE).parent.mkdir(parents=True)

    def lint(text):
        (tmp_path / workflow.FILE).write_text(text)
        done = subprocess.run(
            ["actionlint", "-oneline"], cwd=tmp_path, env={"PATH": path}, capture_output=True
        )
        return (done.stdout + done.stderr).decode()

    return lint


@pytest.mark.parametrize("action", [None, f"acme/machinist@{SHA}"])
@pytest.mark.parametrize("label", [LABEL, "it's ok: #go"])
def test_actionlint_accepts_the_workflow(actionlint, action, label):
    assert actionlint(workflow.text(action, label, "claude")) == ""


def test_actionlint_holds_the_workflow_to_the_inputs_of_the_action(actionlint):
    text = workflow.text(None, LABEL, "claude").replace("executor:", "agent:")
    assert 'input "agent" is not defined' in actionlint(text)


def test_actionlint_accepts_the_steps_of_the_action(actionlint):
    """It reads no composite action's steps, so they are given to it as a called workflow's."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: each["value"] for name, each in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "outputs": outputs, "steps": ACTION["runs"]["steps"]}
    called = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    assert actionlint(yaml.safe_dump(called)) == ""


def test_no_shell_is_given_an_expression():
    [job] = yaml.safe_load(workflow.text(None, LABEL, "claude"))["jobs"].values()
    scripts = [step["run"] for step in job["steps"] + ACTION["runs"]["steps"] if "run" in step]
    assert scripts
    assert not [script for script in scripts if "${{" in script]


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://github.com/acme/machinist.git", f"acme/machinist@{SHA}"),
        ("ssh://git@github.com/acme/machinist", f"acme/machinist@{SHA}"),
        ("ssh://git@example.com/acme/machinist", None),
        ("file:///nowhere/machinist.whl", None),
    ],
)
def test_the_address_is_the_one_that_machinist_was_installed_from(url, address):
    record = json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": SHA}})
    assert workflow.action_address(record, API) == address


def test_with_no_record_there_is_no_address():
    assert workflow.action_address(None, API) is None


def test_a_clone_gives_its_origin_at_the_last_commit_that_was_pushed(tmp_path):
    record = json.dumps({"url": tmp_path.as_uri(), "dir_info": {}})
    (CHECKOUT / "action.yml").copy_into(tmp_path)
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "Pushed")
    git(tmp_path, "remote", "add", "origin", "git@github.com:acme/machinist.git")
    assert workflow.action_address(record, API) is None

    pushed = git(tmp_path, "rev-parse", "HEAD")
    git(tmp_path, "update-ref", "refs/remotes/origin/HEAD", pushed)
    git(tmp_path, "commit", "-qm", "Not pushed", "--allow-empty")
    assert workflow.action_address(record, API) == f"acme/machinist@{pushed}"
