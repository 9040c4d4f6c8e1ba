"""Which issue a command is about. The user's clone is only asked for its remotes."""

import re
import subprocess
from pathlib import Path

from machinist_config.settings import Settings
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_github.addresses import parse_issue, parse_remote, web_host

_FORMS = "Give its URL, owner/repo#12, or 12 inside a clone."
_WORD = re.compile(r"""[^\s<>()\[\]"'`,;]+""")


def named(text: str, settings: Settings, clone: str | None = None) -> IssueRef:
    text = text.strip().removeprefix("\ufeff")
    if number := re.fullmatch(r"#?([1-9][0-9]{0,8})", text):
        return IssueRef(_repositories(clone or ".", settings)[0], int(number[1]))
    if issue := parse_issue(text, settings.github.api_url):
        return _within(issue, clone, settings)
    raise FaultError(f"{text!r} is not an issue", _FORMS)


def in_prompt(prompt: str, settings: Settings, clone: str | None) -> IssueRef:
    issues = {}
    for word in (word.rstrip(".:!?") for word in _WORD.findall(prompt)):
        if re.fullmatch(r"#[1-9][0-9]*", word):
            issue: IssueRef | None = named(word, settings, clone)
        else:
            issue = parse_issue(word, settings.github.api_url)
        if issue:
            issues[issue.key] = issue
    if len(issues) != 1:
        raise FaultError(
            f"The prompt names {len(issues) or 'no'} issues",
            'Name exactly one, as in --prompt="Complete URL".',
        )
    return _within(issues.popitem()[1], clone, settings)


def _within(issue: IssueRef, clone: str | None, settings: Settings) -> IssueRef:
    if clone is None:
        return issue
    repositories = _repositories(clone, settings)
    if issue.repository.casefold() not in map(str.casefold, repositories):
        raise FaultError(
            f"{issue} is not an issue of {repositories[0]}, which {clone} is a clone of",
            "Correct the issue or --repo.",
        )
    return issue


def _repositories(clone: str, settings: Settings) -> list[str]:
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
