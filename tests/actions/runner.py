"""Enough of a runner to play a workflow and action.yml as they are written.

`run:` steps really run. GitHub's own actions cannot be fetched, so each has a stand-in here.
"""

import json
import re
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import yaml

from machinist_cli.onboarding.workflow import FILE
from machinist_testkit.github.switches import Effect
from machinist_testkit.github.wire import json_reply
from tests.sandbox.fixtures import remove_volumes

CHECKOUT = Path(__file__).parents[2]
LABEL = "machinist:requested"
_RUN_IDS = count(1)


def labelled(scene, label=LABEL, by="maintainer"):
    """Adds the label, and returns the event in the form in which GitHub delivers it."""
    issue, repo = scene.issue, scene.repo
    issue.add_label(label, by=by)
    return {
        "action": "labeled",
        "issue": {
            "id": issue.id,
            "number": issue.number,
            "html_url": issue.url,
            "state": "open",
            "title": issue.title,
            "body": issue.body,
            "user": {"login": issue.author, "type": "User"},
            "labels": [{"name": name} for name in issue.labels],
        },
        "label": {"name": label, "color": "ededed", "default": False},
        "repository": {"id": repo.id, "full_name": repo.full_name, "default_branch": "main"},
        "sender": {"login": by, "type": "User"},
    }


def upload(scene, files, *, event="issues", path=FILE, name=None, **origin):
    run_id = next(_RUN_IDS)
    run = json_reply({"id": run_id, "event": event, "path": path})
    asked = scene.github.on("GET", f"*/actions/runs/{run_id}", times=None)
    asked.effect = Effect(reply=lambda: run, lands=False)
    name = name or f"machinist-issue-{scene.issue.number}"
    return scene.repo.actions.add_artifact(name, files, run_id=run_id, **origin)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*")}


def job_variables(scene, folder, event):
    folder.mkdir()
    (folder / "event.json").write_text(json.dumps(event))
    return {
        "GITHUB_EVENT_NAME": "issues",
        "GITHUB_EVENT_PATH": str(folder / "event.json"),
        "GITHUB_WORKFLOW_REF": f"{scene.repo.full_name}/{FILE}@refs/heads/main",
        "GITHUB_OUTPUT": str(folder / "output"),
        "GITHUB_STEP_SUMMARY": str(folder / "summary"),
    }


def outputs_in(folder):
    path = folder / "output"
    return dict(line.split("=", 1) for line in path.read_text().splitlines())


class Runner:
    """A new machine for one job. Only the action's own checkout, `source`, outlives it."""

    def __init__(self, scene, workflow, source, event, config):
        self.scene, self.source, self.config = scene, source, config
        self.folder = scene.folder / f"runner-{next(_RUN_IDS)}"
        self.log, self.has_failed, self.uploaded = "", False, None
        [self.job] = yaml.safe_load(workflow)["jobs"].values()
        granted = {key.replace("-", "_"): level for key, level in self.job["permissions"].items()}
        self.env = {
            k: v for k, v in scene.env.items() if k not in ("GITHUB_TOKEN", "MACHINIST_HOME")
        }
        self.env |= job_variables(scene, self.folder, event) | {"GITHUB_ACTION_PATH": str(source)}
        self.context = {
            "github.token": scene.github.actions_token(scene.repo, granted),
            "github.event.issue.number": event["issue"]["number"],
            "runner.temp": self.folder,
        }

    def play(self):
        action = yaml.safe_load((self.source / "action.yml").read_text())
        call = self.job["steps"][-1]
        inputs = {name: each["default"] for name, each in action["inputs"].items()}
        assert call["with"].keys() <= inputs.keys()
        inputs |= call["with"] | {"executor": "scripted", "config": self.config}
        self.context |= {f"inputs.{name}": value for name, value in self.fill(inputs).items()}
        self.env |= self.fill(call["env"])
        try:
            for step in action["runs"]["steps"]:
                if not self.has_failed or step.get("if", "").startswith("always()"):
                    self.perform(step)
        finally:
            remove_volumes(self.folder / "machinist")
            shutil.rmtree(self.folder / "machinist", ignore_errors=True)
        self.outputs = self.fill({name: each["value"] for name, each in action["outputs"].items()})
        return self

    def perform(self, step):
        given, outputs = self.fill(step.get("with", {})), {}
        match step.get("uses", "").partition("@")[0]:
            case "actions/setup-python":
                assert sys.version.startswith(given["python-version"])
                outputs = {"python-path": sys.executable}
            case "actions/setup-node":
                assert shutil.which("npm")
            case "actions/upload-artifact":
                if files := contents(Path(given["path"])):
                    self.uploaded = files
                    upload(self.scene, files, name=given["name"])
            case "":
                outputs = self.shell(step)
            case other:
                raise AssertionError(f"{other} has no stand-in")
        self.context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}

    def shell(self, step):
        (self.folder / "output").write_text("")
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            env=self.env | self.fill(step.get("env", {})),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=200,
        )
        self.log += done.stdout + done.stderr
        self.has_failed |= done.returncode != 0
        return outputs_in(self.folder)

    def fill(self, table):
        def value(expression):
            choices = (self.context.get(name.strip()) for name in expression[1].split("||"))
            return str(next(filter(None, choices), ""))

        return {key: re.sub(r"\$\{\{(.*?)\}\}", value, str(text)) for key, text in table.items()}
