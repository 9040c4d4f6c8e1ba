"""The user's last word. Only a valid draft that they have just seen, and said yes to, is filed."""

from copy import replace

from machinist_cli.spec import console
from machinist_cli.spec.draft import Draft, Exchange, write
from machinist_cli.spec.interview import Interview
from machinist_cli.spec.issue import flaws_of
from machinist_cli.spec.store import DraftFile
from machinist_cli.terminal import say
from machinist_events.faults import FaultError

_TURNS_MAX = 100
_MISSES_MAX = 10
_WHAT_CHANGES = "What should change?"
_CHOICES = frozendict(
    {
        **dict.fromkeys(("y", "yes", "f", "file"), "file"),
        **dict.fromkeys(("e", "edit"), "edit"),
        **dict.fromkeys(("c", "change", "changes"), "change"),
        **dict.fromkeys(("q", "quit", "n", "no"), "quit"),
    }
)


async def review(file: DraftFile, repository: str, interview: Interview) -> Draft | None:
    """The draft to file, or None if the user quits."""
    for _ in range(_TURNS_MAX):
        try:
            console.show(write(_loaded(file, repository)))
            draft = valid(file, repository)
        except FaultError as error:
            say(str(error))
            draft = None
        choice = await _choose(f"File it in {repository}? [y]es, " if draft else "")
        if choice == "quit":
            return None
        if choice == "file" and draft:
            return draft
        try:
            if choice == "edit":
                await console.edit(file.path)
            elif choice == "change":
                await _change(file, _loaded(file, repository), interview)
        except FaultError as error:
            say(str(error))
    raise FaultError(f"The draft was not filed in {_TURNS_MAX} turns", "Go on with it afresh.")


def valid(file: DraftFile, repository: str) -> Draft:
    draft = _loaded(file, repository)
    if flaws := flaws_of(draft):
        raise FaultError(f"The spec cannot be filed: {flaws}", "Edit the draft.")
    return draft


def _loaded(file: DraftFile, repository: str) -> Draft:
    draft = file.load()
    if draft.repository.casefold() not in ("", repository.casefold()):
        raise FaultError(
            f"The draft now names {draft.repository}, and not {repository}",
            "Change that back, or quit and go on with --draft.",
        )
    return replace(draft, repository=repository)


async def _choose(offer: str) -> str:
    for _ in range(_MISSES_MAX):
        reply = await console.ask(f"\n{offer}[e]dit, ask for [c]hanges, or [q]uit:")
        if choice := _CHOICES.get(reply.lower()):
            return choice
    raise FaultError("No reply was one of the choices, so nothing was filed", "Type y, e, c or q.")


async def _change(file: DraftFile, draft: Draft, interview: Interview) -> None:
    if wish := await console.ask(_WHAT_CHANGES):
        answers = (*draft.answers, Exchange(_WHAT_CHANGES, wish))
        await interview.hold(file.save(replace(draft, answers=answers)), may_ask=True)
