"""The agent drafts and asks, and the user answers, for a bounded number of rounds."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from copy import replace
from dataclasses import asdict, dataclass, field
from typing import Any

from msgspec import structs

from machinist_agent_runner.answers import Drafted
from machinist_agent_runner.drafter import Drafter
from machinist_cli.spec import console
from machinist_cli.spec.draft import Draft, Exchange, clean
from machinist_cli.spec.issue import flaws_of
from machinist_cli.spec.store import DraftFile
from machinist_cli.terminal import say
from machinist_events.faults import FaultError

_ROUNDS_MAX = 3
_QUESTIONS_MAX = 8  # in one round; the rest stay open


@dataclass
class Interview:
    file: DraftFile
    open_drafter: Callable[[], AbstractAsyncContextManager[Drafter]]
    attempts_max: int
    _round: int = field(default=0, init=False)

    async def hold(self, draft: Draft, *, may_ask: bool) -> Draft:
        """Returns a valid draft. Every question that the user did not answer is listed in it."""
        skipped: list[str] = []
        rounds_left = _ROUNDS_MAX if may_ask else 0
        async with self.open_drafter() as drafter:
            while True:  # with no round left there is nothing to ask, and the draft is valid
                draft = await self._redraft(drafter, draft, skipped, rounds_left)
                questions = _to_ask(draft, skipped, rounds_left)
                answered = await self._ask(draft, questions)
                skipped += [each for each in questions if each in answered.questions]
                has_news, draft = answered != draft, answered
                if not has_news and not flaws_of(draft):
                    return draft
                rounds_left = rounds_left - 1 if has_news else 0

    async def _redraft(
        self, drafter: Drafter, draft: Draft, skipped: Sequence[str], rounds_left: int
    ) -> Draft:
        say(f"Reading {draft.repository} and drafting the spec.")
        facts = _facts(draft) | {"skipped": skipped, "rounds_left": rounds_left}
        round, self._round = self._round, self._round + 1
        for attempt in range(self.attempts_max):
            if attempt:
                say(f"{facts['previous_attempt']}. Trying again.")
            try:
                proposed = self._merged(draft, await drafter.draft(round, facts), skipped)
            except FaultError as error:
                if error.fault.kind != "transient":
                    raise
                facts["previous_attempt"] = error.fault.cause.rstrip(".")
                continue
            if not (flaws := flaws_of(proposed)):
                return self.file.save(proposed)
            # A flawed spec is better than none, but never takes the place of an earlier one.
            kept = replace(draft, questions=proposed.questions) if draft.title else proposed
            kept = self.file.save(kept)
            if _to_ask(kept, skipped, rounds_left):
                return kept  # the answers may be what it lacks
            facts["previous_attempt"] = f"The agent's spec is refused: {flaws}"
        raise FaultError(
            f"{facts['previous_attempt']}. Nothing was filed",
            f"Reword the request or edit the draft; {self.file.transcript} has the agent's output.",
            kind="transient",
        )

    def _merged(self, draft: Draft, drafted: Drafted, skipped: Sequence[str]) -> Draft:
        def safe(text: str) -> str:
            return self.file.secrets.redact(clean(text))  # before its lines are joined

        fields: dict[str, Any] = {
            name: safe(value) if isinstance(value, str) else tuple(map(safe, value))
            for name, value in structs.asdict(drafted).items()
        }
        merged = self.file.settled(replace(draft, **fields))
        answered = (each.question for each in draft.answers)
        return replace(merged, questions=_without([*skipped, *merged.questions], answered))

    async def _ask(self, draft: Draft, questions: Sequence[str]) -> Draft:
        for number, question in enumerate(questions, 1):
            console.show(f"Question {number} of {len(questions)}: {question}")
            if answer := await console.ask("Your answer (Enter leaves it open):"):
                answers = (*draft.answers, Exchange(question, answer))
                still_open = _without(draft.questions, [question])
                draft = self.file.save(replace(draft, answers=answers, questions=still_open))
        return draft


def _facts(draft: Draft) -> dict[str, Any]:
    fields = asdict(draft)
    facts = {name: fields.pop(name) for name in ("repository", "request", "answers")}
    return facts | ({"draft": fields} if any(fields.values()) else {})


def _to_ask(draft: Draft, skipped: Sequence[str], rounds_left: int) -> tuple[str, ...]:
    return _without(draft.questions, skipped)[:_QUESTIONS_MAX] if rounds_left else ()


def _without(questions: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    known = set(map(str.casefold, others))
    distinct = {each.casefold(): each for each in questions}
    return tuple(each for key, each in distinct.items() if key not in known)
