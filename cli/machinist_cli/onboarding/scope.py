"""Which repositories and labels a configuration asks Machinist to answer."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from machinist_config.settings import Settings


def covers(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatchcase(name.casefold(), pattern.casefold()) for pattern in patterns)


def trigger_labels(settings: Settings) -> list[str]:
    return [trigger.label for trigger in settings.triggers.github.values()]
