"""A user's whole world: a GitHub with one issue, a home, a scripted agent, and the real command."""

import asyncio
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from machinist_cli.home import Home
from machinist_config import settings
from machinist_events.issue import IssueRef
from machinist_testkit.agent.script import Turn, write_agent
from tests.sandbox.fixtures import IMAGE, is_present, remove_volumes, require

MARKER = "<!-- machinist:foreman-state -->"
FILES = {
    ".machinist.toml": 'test = ["sh check.sh"]\n',
    "check.sh": "! grep -q broken greeting.txt\n",
    "greeting.txt": "hello\n",
}
BUILD = Turn(write={"greeting.txt": "hello, world\n"})
REPAIR = Turn(shell='echo "hello, round $MACHINIST_ROUND" > greeting.txt')
_OURS = ("GITHUB_", "GH_", "ANTHROPIC_", "OPENAI_", "CLAUDE", "MACHINIST_", "OTEL_", "PYTHONDONT")


def finding(title, severity="blocker"):
    raised = {"severity": severity, "title": title, "detail": "In detail.", "path": "greeting.txt"}
    return Turn(answer={"findings": [raised | {"line": 1}]})


def wait_for(condition, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return found


@dataclass
class Process:
    popen: subprocess.Popen
    folder: Path

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text()

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    @property
    def code(self):
        return self.popen.wait(200)

    def exits(self, code):
        assert self.code == code, self.stderr
        return self

    def says(self, *words):
        """Wait for a line of progress with all these words."""

        def said():
            is_over = self.popen.poll() is not None
            found = any(all(word in line for word in words) for line in self.stderr.splitlines())
            assert found or not is_over, self.stderr
            return found

        wait_for(said)
        return self


class Scene:
    def __init__(self, github, folder, kind):
        self.github, self.folder, self.kind = github, folder, kind
        self.home = folder / "home"
        self.program = Path(sys.executable).with_name("machinist")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(_OURS)}
        self.env |= {
            # A version manager's shim would double the time that each scripted agent takes.
            "PATH": f"{Path(sys.executable).resolve().parent}{os.pathsep}{os.environ['PATH']}",
            "MACHINIST_HOME": str(self.home),
            "GITHUB_API_URL": github.api_url,
            "GITHUB_TOKEN": github.token,
        }
        self._processes = []
        self.repository()
        self.configure()
        self.agents()

    def repository(self, files=frozendict(), title="Greet the world", body="Say hello to all."):
        """A new repository with one issue. `files` are laid over the usual; None removes one."""
        self._count = getattr(self, "_count", 0) + 1
        kept = {name: text for name, text in (FILES | dict(files)).items() if text is not None}
        self.repo = self.github.create_repository(f"Acme/Shop{self._count}", kept, private=True)
        self.issue = self.repo.open_issue(title, body)

    def configure(self, more="", sandbox="", executor="scripted"):
        self.home.mkdir(exist_ok=True)
        (self.home / "config.toml").write_text(
            f'[github]\nwrite_interval = "0s"\n'
            f'[commands.foreman]\nexecutor = "{executor}"\n'
            f'[executors.scripted]\ncommand = ["{self.folder}/agent"]\n'
            f'[sandbox]\nkind = "{self.kind}"\nhelper_image = "{IMAGE}"\n{sandbox}\n{more}'
        )

    def agents(self, **turns):
        """Roles by name, with `tests` for `reviewer.tests` and so on."""
        lenses = ("correctness", "security", "tests", "style")
        named = {(f"reviewer.{k}" if k in lenses else k): turn for k, turn in turns.items()}
        write_agent(self.folder / "agent", {"implementer": BUILD, "fixer": REPAIR} | named)

    def start(self, *arguments, cwd=None):
        folder = self.folder / f"process-{len(self._processes)}"
        folder.mkdir()
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            popen = subprocess.Popen(
                [self.program, *arguments],
                env=self.env,
                cwd=cwd or folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self._processes.append(popen)
        return Process(popen, folder)

    def run(self, *arguments):
        return self.start("run", self.issue.url, *arguments)

    def status(self):
        return json.loads(self.start("status", self.issue.url, "--json").exits(0).stdout)

    def events(self, type=None):
        """The log, read here: `export` has its own tests, and each process costs the suite time."""

        async def read():
            ref = IssueRef(self.issue.repository.full_name, self.issue.number)
            async with Home(self.home, settings.load(self.home)).bus(ref) as bus:
                return (await bus.log.read(ref)).stored

        events = map(json.loads, asyncio.run(read()).splitlines())
        return [event for event in events if type in (None, event["type"])]

    def requested(self):
        """The kind of each step that the log asked for, once for each attempt."""
        return [event["kind"] for event in self.events("step.requested")]

    @property
    def branch(self):
        return f"machinist/issue-{self.issue.number}"

    @property
    def pull(self):
        [pull] = self.repo.pull_requests
        return pull

    @property
    def comment(self):
        ours = [c for c in self.issue.comments if c.author == self.github.login]
        [comment] = [c for c in ours if c.body.startswith(MARKER)]
        return comment

    def close(self):
        for popen in self._processes:
            popen.kill()
            popen.wait()
        remove_volumes(self.home)


def _scene(github, folder, kind):
    scene = Scene(github, folder, kind)
    yield scene
    scene.close()


@pytest.fixture
def scene(github, tmp_path):
    """In the quicker of the real sandboxes that this machine has."""
    kind = "bubblewrap" if is_present("bubblewrap") else require("docker")
    yield from _scene(github, tmp_path, kind)


@pytest.fixture
def each_scene(github, tmp_path, sandbox_kind):
    """Once in each real sandbox."""
    yield from _scene(github, tmp_path, sandbox_kind)
