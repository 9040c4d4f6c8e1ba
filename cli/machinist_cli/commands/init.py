"""`machinist init`: does each part that it can, asks nothing, and never overwrites a file."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from machinist_cli.home import Home
from machinist_cli.onboarding import labels, proposal, workflow
from machinist_cli.onboarding.project import Project, clone_root
from machinist_cli.onboarding.scope import covers, repositories_of, trigger_labels
from machinist_cli.skill.install import install_skill
from machinist_cli.terminal import say
from machinist_config import repository
from machinist_config.settings import Trigger, executor_of
from machinist_events.faults import FaultError
from machinist_github.errors import ACTIONS_PULLS_REMEDY
from machinist_github.session import open_github
from machinist_screening.text import one_line

_LINE_BYTES_MAX = 2_000
_CONFIGURATION = """\
# Adding this label to an issue approves it, in the repositories below.
[triggers.github.approved]
label = "{label}"
every = "10s"
command = "foreman"

[github.repositories]
{entry}
"""
_KEYS = {"claude": "ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN", "codex": "OPENAI_API_KEY"}


async def main(arguments: Namespace) -> int:
    clone = clone_root(arguments.repo)
    onboarding = _Onboarding(Home.find())
    name = None
    if clone:
        with onboarding.part(f"{repository.FILE} was not written"):
            onboarding.describe(clone)
    if arguments.actions:
        onboarding.add_workflow(clone or Path.cwd())
    if arguments.skill:
        onboarding.add_skill(clone or Path.cwd())
    with onboarding.part("No repository was set up"):
        name = repositories_of(str(clone or "."), onboarding.home.settings)[0]
    onboarding.configure(name)
    if name:
        with onboarding.part(
            "The labels were not all created", " Then run `machinist init` again."
        ):
            await onboarding.create_labels(name)
    onboarding.conclude(on_actions=arguments.actions)
    return 0


@dataclass
class _Onboarding:
    home: Home
    left: list[str] = field(default_factory=list)
    _uncommitted: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return next(iter(trigger_labels(self.home.settings)), Trigger().label)

    @contextmanager
    def part(self, failure: str, then: str = "") -> Iterator[None]:
        try:
            yield
        except* FaultError as errors:
            self.left.append(f"{failure}: {errors.exceptions[0]}{then}")

    def describe(self, clone: Path) -> None:
        path = clone / repository.FILE
        if path.is_file():
            _tell(f"Kept {path}")
            with self.part(f"{repository.FILE} will be refused"):
                if not repository.read(path.read_bytes(), str(path)).test:
                    self.left.append(f"Set `test` in {repository.FILE}: no run starts without it.")
            return
        best, *others = proposal.propose(Project.at(clone))
        if not self._add(clone, repository.FILE, proposal.as_toml(best)):
            return
        for key, commands in (("setup", best.setup), ("test", best.test)):
            for command in commands:
                _tell(f"{key}: {command}", indent="  ")
        if not best.test:
            self.left.append(
                f"No tests were found. Set `test` in {repository.FILE}: no run starts without it."
            )
        elif not best.has_tests:
            self.left.append(
                f"No tests were found, so `test` in {repository.FILE} may pass without testing "
                "anything. Check it, or add a first test."
            )
        self.left += [
            f"The {other.tool} tests are left out. To run them too, choose an `image` with both "
            f"toolchains, and add `{' && '.join((*other.setup, *other.test))}`."
            for other in others
            if other.has_tests
        ]

    def add_workflow(self, clone: Path) -> None:
        settings = self.home.settings
        action = workflow.action_address(workflow.install_record(), settings.github.api_url)
        # An executor of this machine's own would not be there on a runner.
        executor = name if (name := executor_of(settings, None)) in _KEYS else "claude"
        if not self._add(clone, workflow.FILE, workflow.text(action, self.label, executor)):
            return
        if action is None:
            self.left.append(
                "Push a copy of Machinist to GitHub, and set this repository's Actions variable "
                f"{workflow.VARIABLE} to its owner/name."
            )
        self.left += [f"Set the Actions secret {_KEYS[executor]}.", ACTIONS_PULLS_REMEDY]

    def add_skill(self, clone: Path) -> None:
        written = install_skill(clone)
        for path in written:
            _tell(f"Wrote {path}")
        if written:
            self._uncommitted.append("the skill")

    def configure(self, name: str | None) -> None:
        path, settings = self.home.path / "config.toml", self.home.settings
        key = re.sub(r"[^\w-]", "-", name.partition("/")[2]) if name else ""
        entry = f'{key} = "{name}"' if name else '# shop = "acme/shop"'
        self.home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _create(path, _CONFIGURATION.format(label=Trigger().label, entry=entry)):
            return
        if name and not covers(settings.github.repositories.values(), name):
            self.left.append(
                f"For `machinist start`, add {entry} to [github.repositories] in {path}."
            )
        if not trigger_labels(settings):
            self.left.append(f"For `machinist start`, add [triggers.github.approved] to {path}.")

    async def create_labels(self, name: str) -> None:
        async with open_github(self.home.settings.github, "write", say) as github:
            there = github.repository(name)
            missing = await labels.missing(there, self.home.settings)
            if missing:
                say(f"Creating {len(missing)} labels on {name}.")  # writes are paced
            for label, looks in missing.items():
                await there.create_label(label, *looks)
        _tell(
            f"Created {len(missing)} labels on {name}" if missing else f"Kept the labels of {name}"
        )

    def conclude(self, *, on_actions: bool) -> None:
        steps = list(self.left)
        if self._uncommitted:
            files = " and ".join(self._uncommitted)
            steps.append(f"Read {files}, then commit and push to the default branch.")
        if on_actions:
            steps.append(f"Add the label {self.label} to an issue.")
        else:
            steps.append("Check this machine with `machinist doctor`.")
            steps.append(
                f"Run `machinist run ISSUE`, or `machinist start` and label an issue {self.label}."
            )
        print("\nNext:")
        for number, step in enumerate(steps, 1):
            _tell(f"{number}. {step}", indent="  ")

    def _add(self, clone: Path, name: str, text: str) -> bool:
        if is_new := _create(clone / name, text):
            self._uncommitted.append(name)
        return is_new


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except FileExistsError:
        _tell(f"Kept {path}")
        return False
    _tell(f"Wrote {path}")
    return True


def _tell(text: str, indent: str = "") -> None:
    print(indent + one_line(text, _LINE_BYTES_MAX), flush=True)
