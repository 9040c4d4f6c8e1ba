"""The labels that a repository should have. One that exists keeps its colour and its words."""

from machinist_cli.onboarding.scope import trigger_labels
from machinist_cli.spec.labels import LABELS
from machinist_config.settings import Settings, Trigger
from machinist_github.client import Repository
from machinist_publisher.labels import LOOKS


async def missing(repository: Repository, settings: Settings) -> dict[str, tuple[str, str]]:
    """By name: the colour and the description."""
    approvals = dict.fromkeys(trigger_labels(settings), LOOKS[Trigger().label])
    present = {label.name.casefold() for label in await repository.labels()}
    wanted = approvals | dict(LOOKS) | dict(LABELS)
    return {name: looks for name, looks in wanted.items() if name.casefold() not in present}
