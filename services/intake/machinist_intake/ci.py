"""Whether a push or a pull request would start the repository's CI. In doubt, it would."""

import re
from fnmatch import fnmatchcase
from typing import Any

import yaml

from machinist_git.objects import Objects

_OTHER_SYSTEMS = (
    ".buildkite",
    ".circleci",
    ".cirrus.yml",
    ".drone.yml",
    ".gitlab-ci.yml",
    ".semaphore",
    ".travis.yml",
    ".woodpecker",
    ".woodpecker.yml",
    "Jenkinsfile",
    "appveyor.yml",
    "azure-pipelines.yml",
    "cloudbuild.yaml",
)
_STARTED_BY_ANY_BRANCH = ("pull_request", "pull_request_target", "create")
_OPTIONAL_OR_ESCAPED = re.compile(r"\\.|(?:\[[^\[\]]*+\]|.)[?+]")
WORKFLOWS_BYTES_MAX = 2_000_000  # one that is past it reads as empty, and so is in doubt


async def push_starts_ci(objects: Objects, commit: str, branch: str) -> bool:
    present = await objects.listing(commit, ".github/workflows/", *_OTHER_SYSTEMS)
    if any(path in present for path in _OTHER_SYSTEMS):
        return True
    workflows = [e.sha for path, e in present.items() if path.endswith((".yml", ".yaml"))]
    contents = await objects.contents(workflows, WORKFLOWS_BYTES_MAX)
    return any(starts(workflow, branch) for workflow in contents)


def starts(workflow: bytes, branch: str) -> bool:
    try:
        # The base loader keeps every scalar as text; the others read the key `on` as true.
        on = yaml.load(workflow, yaml.BaseLoader)["on"]
        triggers = on if isinstance(on, dict) else dict.fromkeys(_listed(on))
        if any(trigger in triggers for trigger in _STARTED_BY_ANY_BRANCH):
            return True
        return "push" in triggers and _covers(triggers["push"] or {}, branch)
    except Exception:  # PyYAML lets many kinds through, and `on` can be of any shape
        return True


def _covers(filters: dict[str, Any], branch: str) -> bool:
    if "branches" in filters:
        # Broader than GitHub's own matching: `*` crosses slashes, and `x+` and `x?` match anything.
        patterns = [_OPTIONAL_OR_ESCAPED.sub("*", each) for each in _listed(filters["branches"])]
        return any(fnmatchcase(branch, pattern) for pattern in patterns)
    return "branches-ignore" in filters or not filters.keys() & {"tags", "tags-ignore"}


def _listed(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
