"""What a runner tells a step, and what the step may tell it. Outside text is never a command."""

import atexit
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_github.shapes import Label
from machinist_screening.markdown import Markdown

_EVENT_BYTES_MAX = 25_000_000  # GitHub sends none that is larger
_REMEDY = "Let action.yml call this command; elsewhere, use `machinist run`."


class _Issue(Struct, frozen=True):
    number: int


class _Repository(Struct, frozen=True):
    full_name: str


class _Event(Struct, frozen=True):
    """No title and no body: those are read from GitHub, with the time of their last edit."""

    action: str = ""
    label: Label | None = None
    issue: _Issue | None = None
    repository: _Repository | None = None


@dataclass(frozen=True)
class Labelling:
    issue: IssueRef
    label: str

    @classmethod
    def of_this_job(cls) -> Self | None:
        """None if some other event started the job."""
        if not (path := os.environ.get("GITHUB_EVENT_PATH")):
            raise FaultError("GITHUB_EVENT_PATH is not set, so this is no Actions job", _REMEDY)
        if os.environ.get("GITHUB_EVENT_NAME", "issues") != "issues":
            return None
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                event = msgspec.json.decode(file.read(_EVENT_BYTES_MAX), type=_Event)
        except (OSError, ValueError) as error:
            raise FaultError(f"{path} holds no event of GitHub's ({error})", _REMEDY) from error
        if not (event.action == "labeled" and event.label and event.issue and event.repository):
            return None
        return cls(IssueRef(event.repository.full_name, event.issue.number), event.label.name)


def workflow_path() -> str:
    """Out of `owner/name/.github/workflows/file.yml@refs/heads/main`."""
    reference = os.environ.get("GITHUB_WORKFLOW_REF", "")
    return reference.split("/", 2)[-1].partition("@")[0]


def stop_commands() -> None:
    """The runner obeys lines of output such as `::error::`, and ours quote agents and issues."""
    password = secrets.token_hex(16)
    print(f"::stop-commands::{password}", flush=True)
    atexit.register(print, f"::{password}::", flush=True)  # after the last error line too


def set_outputs(values: dict[str, str]) -> None:
    lines = (f"{name}={' '.join(value.splitlines())}\n" for name, value in values.items())
    _append("GITHUB_OUTPUT", "".join(lines))


def summarise(text: Markdown) -> None:
    _append("GITHUB_STEP_SUMMARY", f"{text}\n")


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
