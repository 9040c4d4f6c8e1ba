"""Paths that an agent may not change without a person, however they are spelt."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, takewhile

lazy import pathspec

from machinist_events.faults import FaultError

# No trailing slashes, so that a file or a link with a folder's name matches too.
DEFAULTS = (
    # GitHub and Machinist
    *(".github/workflows", ".github/actions", "action.yml", "action.yaml", "CODEOWNERS"),
    *(".machinist.toml", ".gitmodules", ".lfsconfig"),
    # Other CI systems
    *(".appveyor.yml", "appveyor.yml", ".azure-pipelines", "azure-pipelines*.yml"),
    *("azure-pipelines*.yaml", "bitbucket-pipelines.yml", ".buildkite", "buildspec.yml"),
    *(".circleci", ".cirrus.yml", "cloudbuild.yaml", "cloudbuild.yml", ".drone.yml"),
    *(".forgejo/workflows", ".gitea/workflows", ".gitlab-ci.yml", "Jenkinsfile", ".semaphore"),
    *(".teamcity", ".tekton", ".travis.yml", ".woodpecker", ".woodpecker.yml", ".woodpecker.yaml"),
    # Agents
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"),
    *(".agents", ".claude", ".codex", ".cursor", ".cursorrules", ".gemini", ".mcp.json"),
    *(".github/agents", ".github/copilot-instructions.md", ".github/hooks"),
    *(".github/instructions", ".vscode/mcp.json"),
)


class ProtectedPaths:
    """A repository's patterns laid over the defaults. The last one that matches decides."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [pattern for pattern in (*DEFAULTS, *patterns) if _folded(pattern)]
        try:
            self._spec = pathspec.PathSpec.from_lines("gitignore", map(_folded, self._patterns))
        except (ValueError, re.PatternError) as error:
            raise FaultError(
                f"A pattern in protected_paths is not valid ({error}).",
                "Write it as in a .gitignore file, in .machinist.toml on the base branch.",
            ) from error
        self._folders = {
            folder: pattern for pattern in self._patterns for folder in _folders(_folded(pattern))
        }

    def pattern_for(self, path: str, *, is_link: bool) -> str | None:
        """The pattern that protects a path, or a folder whose place the path takes."""
        name = _folded(path)
        for spelling in (name, f"{name}/") if is_link else (name,):
            match = self._spec.check_file(spelling)
            if match.index is not None:
                return self._patterns[match.index] if match.include else None
        return self._folders.get(name)


def _folded(text: str) -> str:
    """Some file systems ignore case, composition and invisible characters."""
    folded = unicodedata.normalize("NFC", text.casefold())
    return "".join(each for each in folded if unicodedata.category(each) not in {"Cc", "Cf"})


def _folders(pattern: str) -> Iterator[str]:
    """The folders that a pattern names outright: `a` and `a/b` for `a/b/*.sql`."""
    if not pattern.startswith(("!", "#")):
        names = takewhile(set("*?[").isdisjoint, pattern.removeprefix("/").split("/")[:-1])
        yield from accumulate(names, "{}/{}".format)
