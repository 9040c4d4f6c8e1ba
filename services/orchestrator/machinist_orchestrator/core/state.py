"""All that the orchestrator remembers of an issue: its story, and some private bookkeeping."""

from msgspec import Struct
from msgspec.structs import replace

from machinist_events.schema import Cause, Outcome
from machinist_events.story import Step, Story

RULES = 1  # raise it when the same inputs would lead to other decisions
ROUND_TIMERS = "checks-"  # how the names of a round's timers begin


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
    unsigned: bool = False  # a commit that was made with no key has yet to be pushed
    reworked: bool = False  # so has one that does what a writer asked for
    halt: Halt | None = None
    sealed: bool = False

    def step(self, id: str) -> Step | None:
        for step in self.steps:
            if step.id == id:
                return step
        return None

    def is_current(self, id: str, attempt: int) -> bool:
        step = self.step(id)
        return step is not None and step.attempt == attempt and step.status == "working"

    def without_timers(self, prefix: str) -> Run:
        """A timer ends with what it was set for, so that it never fires for nothing."""
        if not (self.timers or self.elapsed):
            return self
        timers = frozendict((n, at) for n, at in self.timers.items() if not n.startswith(prefix))
        elapsed = frozenset(name for name in self.elapsed if not name.startswith(prefix))
        return replace(self, timers=timers, elapsed=elapsed)

    @property
    def is_pushed(self) -> bool:
        return self.head is not None and self.head.sha == self.pushed_sha


def retry_timer(step_id: str, attempt: int | str = "") -> str:
    """With no attempt, how the names of all the step's timers begin."""
    return f"retry-{step_id}-{attempt}"


def ask(cause: Cause, reason: str, next_action: str) -> Halt:
    return Halt("needs-human", cause, reason, next_action)


def block(cause: Cause, reason: str, next_action: str) -> Halt:
    return Halt("blocked", cause, reason, next_action)
