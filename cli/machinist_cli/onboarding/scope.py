"""Which repository a clone stands for, and which ones and labels a configuration answers."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from machinist_cli import target
from machinist_config.settings import Settings
from machinist_events.faults import FaultError


def repositories_of(clone: str, settings: Settings) -> list[str]:
    """A clone's, for the commands that have no issue to name one in its place."""
    try:
        return target.repositories(clone, settings)
    except FaultError as error:
        remedy = "Run this in a clone of the repository on GitHub, or name one with --repo."
        raise FaultError(error.fault.cause, remedy) from error


def covers(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)


def trigger_labels(settings: Settings) -> list[str]:
    return [trigger.label for trigger in settings.triggers.github.values()]
