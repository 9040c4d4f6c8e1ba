"""The policy for an issue: flags over `[repositories.NAME]` over the base commit's own file."""

from fnmatch import fnmatchcase

import msgspec

from machinist_config import repository
from machinist_config.repository import RepositorySettings
from machinist_config.settings import Settings
from machinist_events.faults import FaultError
from machinist_events.issue import Issue
from machinist_events.policy import Environment, Policy
from machinist_gateway.hosts import parse_rule
from machinist_git.objects import Objects
from machinist_intake.ci import push_starts_ci
from machinist_screening.protected import ProtectedPaths
from machinist_screening.text import one_line

# The gate's result quotes each command up to three times, and must fit one commit to the log.
COMMANDS_MAX = 100
SETTINGS_BYTES_MAX = 50_000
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
    chosen = overrides.over(repository.read(data, f"{repository.FILE} in {full_name}"))
    _check_size(chosen, full_name)
    _check_patterns(chosen, full_name)
    return chosen


def _check_size(chosen: RepositorySettings, full_name: str) -> None:
    remedy = "Move the commands into a script in the repository, and name that."
    try:
        size_bytes = len(msgspec.json.encode(chosen))
    except UnicodeEncodeError as error:
        raise FaultError("A flag's value is not UTF-8 text", remedy) from error
    if size_bytes > SETTINGS_BYTES_MAX:
        raise FaultError(
            f"The settings for {full_name} take {size_bytes:,} bytes, over the limit of "
            f"{SETTINGS_BYTES_MAX:,}",
            remedy,
        )
    for key, commands in (("setup", chosen.setup), ("test", chosen.test)):
        if len(commands or ()) > COMMANDS_MAX:
            raise FaultError(f"`{key}` for {full_name} has over {COMMANDS_MAX} commands", remedy)


def _check_patterns(chosen: RepositorySettings, full_name: str) -> None:
    """Now, rather than after an agent has worked."""
    if chosen.protected_paths:
        ProtectedPaths(chosen.protected_paths)
    for rule in chosen.allow_hosts or ():
        try:
            parse_rule(rule)
        except ValueError as error:
            raise FaultError(
                f"{one_line(rule)!r} in `allow_hosts` for {full_name} is not a host",
                "Write it as HOST, HOST:PORT or *.DOMAIN.",
            ) from error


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
