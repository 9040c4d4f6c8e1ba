"""The ways that people name an issue or a repository, and which host they mean."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef

_REPOSITORY = r"([a-z0-9][\w-]*/(?!\.{1,2}(?:[/#]|$))[\w.-]+?)"
_FLAGS = re.IGNORECASE | re.ASCII
_SHORT = re.compile(rf"{_REPOSITORY}#([1-9]\d{{0,8}})", _FLAGS)
_PATH = re.compile(rf"/{_REPOSITORY}/(issues|pulls?)/([1-9]\d{{0,8}})(?:/.*)?", _FLAGS)
_REMOTE_PATH = re.compile(rf"/?{_REPOSITORY}(?:\.git)?/?", _FLAGS)
_WORD = re.compile(r"""[^\s<>()\[\]"'`,;\x80-\U0010ffff]+""")  # some scripts leave no spaces
_SCP_STYLE = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")


def web_host(api_url: str) -> str:
    """github.com for api.github.com; an Enterprise Server has one host for both."""
    return (urlsplit(api_url).hostname or "").removeprefix("api.")


def parse_issue(text: str, api_url: str) -> IssueRef | None:
    """The issue that a URL or `owner/repo#12` names; None if the text is neither."""
    if short := _SHORT.fullmatch(text):
        return IssueRef(short[1], int(short[2]))
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
    except ValueError:
        return None
    if not (path := _PATH.fullmatch(url.path)):
        return None
    if not is_ours(url.hostname, api_url):
        raise FaultError(
            f"{text} is not on {web_host(api_url)}",
            "Set GITHUB_API_URL or github.api_url to that host's API.",
        )
    if path[2].lower() != "issues":
        raise FaultError(f"{text} is a pull request", "Give the issue that it should close.")
    return IssueRef(path[1], int(path[3]))


def issue_in_prompt(prompt: str, api_url: str, at_hand: Callable[[], str]) -> IssueRef:
    """The one issue that a prompt names. A bare `#12` is of the repository at hand."""
    issues = set()
    for word in dict.fromkeys(word.rstrip(".:!?") for word in _WORD.findall(prompt)):
        if re.fullmatch(r"#[1-9][0-9]{0,8}", word):
            issues.add(IssueRef(at_hand(), int(word[1:])))
        elif issue := parse_issue(word, api_url):
            issues.add(issue)
    if len(issues) != 1:
        raise FaultError(
            f"The prompt names {len(issues) or 'no'} issues",
            'Name exactly one, as in "Complete URL".',
        )
    return issues.pop()


def parse_remote(remote: str, api_url: str) -> str | None:
    """The `owner/name` of a git remote, if it is on our GitHub."""
    if scp := _SCP_STYLE.fullmatch(remote):
        remote = f"ssh://{scp[1]}/{scp[2].lstrip('/')}"
    try:
        url = urlsplit(remote)
    except ValueError:
        return None
    path = _REMOTE_PATH.fullmatch(url.path)
    # An SSH host is often an alias from ~/.ssh/config, which says nothing of where it leads.
    return path[1] if path and (url.scheme == "ssh" or is_ours(url.hostname, api_url)) else None


def is_ours(host: str | None, api_url: str) -> bool:
    return (host or "").removeprefix("www.") in (web_host(api_url), urlsplit(api_url).hostname)
