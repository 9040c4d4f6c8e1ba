"""Whether a label is an approval: put on by a person with write access, on the text as it is."""

from dataclasses import dataclass

from machinist_config.settings import Trigger
from machinist_events.faults import FaultError
from machinist_events.issue import Approval
from machinist_github.client import Repository
from machinist_github.history import Actor, History, history_of


@dataclass(frozen=True)
class Approved:
    """A text, and who stands behind it."""

    actor: str
    title: str
    body: str
    approval: Approval | None = None


class RefusedError(FaultError):
    def __init__(self, actor: str, approval: Approval, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.actor, self.approval = actor, approval


async def verify(repository: Repository, number: int, trigger: Trigger) -> Approved | None:
    """The approved text, or None if the label is not on. Raises `RefusedError`."""
    history = await history_of(repository, number)
    if (event := history.labelling(trigger.label)) is None:
        return None
    actor = event.actor.login if event.actor else "a deleted account"
    approval = Approval(event.id, event.label["name"])
    if cause := await _objection(repository, event.actor, trigger) or _edit(
        history, event.created_at
    ):
        remedy = f"To approve it, a person with write access adds {trigger.label} again."
        raise RefusedError(actor, approval, cause, remedy)
    return Approved(actor, history.title, history.body, approval)


async def _objection(repository: Repository, actor: Actor | None, trigger: Trigger) -> str | None:
    if actor is None:
        return "The label was added by an account that no longer exists"
    if actor.is_bot:
        if _bare(actor.login) in map(_bare, trigger.allow_bots):
            return None
        return f"The label was added by the bot {actor.login}, which is not in allow_bots"
    if await repository.may_write(actor.login):
        return None
    return f"The label was added by {actor.login}, who has no write access"


def _edit(history: History, labelled_at: str) -> str | None:
    # GitHub counts in seconds, so an edit in the label's own second may have come after it.
    if history.edited_at >= labelled_at:
        return "The issue was edited after it was labelled, so its text needs approval again"
    return None


def _bare(bot: str) -> str:
    return bot.casefold().removesuffix("[bot]")
