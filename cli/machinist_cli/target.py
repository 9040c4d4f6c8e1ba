"""Which issue a command is about. The user's clone is only asked for its remotes."""

import os
import re
import subprocess
from argparse import Namespace
from pathlib import Path

from machinist_config.settings import Settings
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_github.addresses import issue_in_prompt, parse_issue, parse_remote, web_host

_FORMS = "Give its URL, owner/repo#12, or 12 inside a clone."


def check_may_start(arguments: Namespace) -> None:
    if os.environ.get("MACHINIST_RUN_ID"):
        raise FaultError(
            "MACHINIST_RUN_ID is set, so this is already inside a run",
            "Do the work here instead of starting another.",
        )
    if (arguments.issue is None) == (arguments.prompt is None):
        raise FaultError("Name the issue once", 'Give ISSUE, or --prompt="Complete URL".')


def named(text: str, settings: Settings, clone: str | None = None) -> IssueRef:
    text = text.strip().removeprefix("\ufeff")
    if number := re.fullmatch(r"#?([1-9][0-9]{0,8})", text):
        return IssueRef(repositories(clone or ".", settings)[0], int(number[1]))
    if issue := parse_issue(text, settings.github.api_url):
        return _within(issue, clone, settings)
    raise FaultError(f"{text!r} is not an issue", _FORMS)


def in_prompt(prompt: str, settings: Settings, clone: str | None) -> IssueRef:
    api_url = settings.github.api_url
    issue = issue_in_prompt(prompt, api_url, lambda: repositories(clone or ".", settings)[0])
    return _within(issue, clone, settings)


def _within(issue: IssueRef, clone: str | None, settings: Settings) -> IssueRef:
    if clone is None:
        return issue
    names = repositories(clone, settings)
    if issue.repository.casefold() not in map(str.casefold, names):
        raise FaultError(
            f"{issue} is not an issue of {names[0]}, which {clone} is a clone of",
            "Correct the issue or --repo.",
        )
    return issue


def repositories(clone: str, settings: Settings) -> list[str]:
    """The repositories of a clone's remotes, with `origin` first."""
    known = settings.repositories.get(clone)
    path = (known and known.path) or Path(clone).expanduser()
    command = ["git", "-C", str(path), "config", "--local", "--get-regexp", r"^remote\..*\.url$"]
    found = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if found.returncode > 1:
        raise FaultError(f"{path.absolute()} is not a git clone", _FORMS)
    rows = sorted(found.stdout.splitlines(), key=lambda row: not row.startswith("remote.origin."))
    api_url = settings.github.api_url
    names = [name for row in rows if (name := parse_remote(row.partition(" ")[2], api_url))]
    if not names:
        raise FaultError(
            f"{path.absolute()} has no remote on {web_host(api_url)}",
            "Add one, or give the issue's URL without --repo.",
        )
    return names
