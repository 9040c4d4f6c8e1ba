"""All that the orchestrator remembers of an issue: its story, and some private bookkeeping."""

from msgspec import Struct

from machinist_events.schema import Cause, Outcome
from machinist_events.story import Step, Story

RULES = 1  # raise it when the same inputs would lead to other decisions


class Halt(Struct, frozen=True):
    """A reason to rest, on which nothing has been decided yet."""

    outcome: Outcome
    cause: Cause
    reason: str
    next_action: str


class Run(Story, frozen=True, kw_only=True):
    step_count: int = 0
    repairs_max: int = 0
    allowance_due: bool = True
    timers: frozendict[str, int] = frozendict()  # name: when to wake
    elapsed: frozenset[str] = frozenset()
    halt: Halt | None = None
    sealed: bool = False

    def step(self, id: str) -> Step | None:
        return next((step for step in self.steps if step.id == id), None)

    def is_current(self, id: str, attempt: int) -> bool:
        step = self.step(id)
        return step is not None and (step.attempt, step.status) == (attempt, "working")

    @property
    def is_pushed(self) -> bool:
        return self.head is not None and self.head.sha == self.pushed_sha


def ask(cause: Cause, reason: str, next_action: str) -> Halt:
    return Halt("needs-human", cause, reason, next_action)


def block(cause: Cause, reason: str, next_action: str) -> Halt:
    return Halt("blocked", cause, reason, next_action)
