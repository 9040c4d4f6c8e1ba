"""The policy for an issue: flags over `[repositories.NAME]` over the base commit's own file."""

from fnmatch import fnmatchcase

from machinist_config import repository
from machinist_config.repository import RepositorySettings
from machinist_config.settings import Settings
from machinist_events.faults import FaultError
from machinist_events.issue import Issue
from machinist_events.policy import Environment, Policy
from machinist_git.objects import Objects
from machinist_intake.ci import push_starts_ci

_PYTHON_FILES = ("pyproject.toml", "setup.py", "requirements.txt")
_IMAGES = {
    "package.json": "node:26",
    "go.mod": "golang:1",
    "Cargo.toml": "rust:1",
    "pom.xml": "maven:3",
    "Gemfile": "ruby:latest",
}


async def policy_at(
    objects: Objects,
    commit: str,
    issue: Issue,
    settings: Settings,
    overrides: RepositorySettings,
    model: str | None,
) -> Policy:
    chosen = await _chosen(objects, commit, issue.repository, overrides)
    test = tuple(command for command in chosen.test or () if command.strip())
    if not test:
        raise FaultError(
            f"{issue.repository} has no test command",
            f'Pass --test, or commit a {repository.FILE} with test = ["..."] to its base branch.',
        )
    limits = settings.limits
    return Policy(
        environment=await _environment(objects, commit, settings, chosen),
        test=test,
        protected_paths=chosen.protected_paths or (),
        model=model,
        strikes=limits.strikes,
        attempts_max=limits.attempts,
        tokens_max=limits.tokens_per_issue,
        signs_commits=settings.commits.signing_key_file is not None,
        push_starts_ci=await push_starts_ci(objects, commit, issue.branch),
        checks_grace_ms=round(limits.checks_grace * 1000),
        checks_timeout_ms=round(limits.checks_timeout * 1000),
    )


async def environment_at(
    objects: Objects, commit: str, full_name: str, settings: Settings, overrides: RepositorySettings
) -> Environment:
    """The part of the policy that needs no test command."""
    overrides = overrides.over(configured(settings, full_name))
    chosen = await _chosen(objects, commit, full_name, overrides)
    return await _environment(objects, commit, settings, chosen)


def configured(settings: Settings, full_name: str) -> RepositorySettings:
    """The `[repositories.NAME]` tables that apply, a named repository's over an `owner/*`."""
    chosen = RepositorySettings()
    for name, table in settings.repositories.items():
        pattern = settings.github.repositories.get(name, name).casefold()
        # A table that [github.repositories] does not explain goes by the repository's own name.
        if fnmatchcase(full_name.casefold(), pattern if "/" in pattern else f"*/{pattern}"):
            chosen = chosen.over(table) if "*" in pattern else table.over(chosen)
    return chosen


async def _chosen(
    objects: Objects, commit: str, full_name: str, overrides: RepositorySettings
) -> RepositorySettings:
    [data] = await objects.contents([f"{commit}:{repository.FILE}"])
    return overrides.over(repository.read(data, f"{repository.FILE} in {full_name}"))


async def _environment(
    objects: Objects, commit: str, settings: Settings, chosen: RepositorySettings
) -> Environment:
    return Environment(
        image=chosen.image or await _fitting_image(objects, commit, settings),
        setup=chosen.setup or (),
        env=chosen.env or frozendict(),
        services=chosen.services or frozendict(),
        allow_hosts=chosen.allow_hosts or (),
    )


async def _fitting_image(objects: Objects, commit: str, settings: Settings) -> str:
    present = await objects.listing(commit, *_PYTHON_FILES, *_IMAGES)
    python = settings.sandbox.helper_image
    if any(file in present for file in _PYTHON_FILES):
        return python
    return next((image for file, image in _IMAGES.items() if file in present), python)
