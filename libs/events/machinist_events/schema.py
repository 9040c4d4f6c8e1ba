"""Every line that a log can hold. Tags and field names are stored for ever: add, never rename.

An input tells what happened outside. A decision tells what the orchestrator made of it, and why.
"""

from typing import Literal

from msgspec import Struct

from machinist_events.faults import Fault
from machinist_events.issue import Approval, Bookmark, Check, Found, Issue, Remark, Revision
from machinist_events.policy import Policy
from machinist_events.steps import Closable, Provenance, Result, StepKind

type Outcome = Literal["ready-for-review", "needs-human", "blocked"]
type Cause = Literal[
    "ready", "question", "strikes", "conflict", "closed", "cancelled", "fault", "baseline", "checks"
]


class Line(Struct, frozen=True, kw_only=True, tag_field="type", omit_defaults=True):
    """The orchestrator fills these in when it appends."""

    seq: int = 0
    at_ms: int = 0
    prev: str = ""  # SHA-256 of the line before, without its newline
    rules: int = 0  # on an input: the version of the rules that decided on it
    release: str = ""  # on an input: the version of Machinist that had those rules


class Assigned(Line, frozen=True, kw_only=True, tag="issue.assigned"):
    run_id: str
    job: str | None = None  # None under `machinist run`, which has no server
    actor: str
    approval: Approval | None = None
    priority: int = 2  # 0 is the most urgent
    issue: Issue
    base_branch: str
    base_sha: str  # the tip of the base branch, from which the policy was read
    policy: Policy
    found: Found = Found()
    remarks: tuple[Remark, ...] = ()
    caveats: tuple[str, ...] = ()  # what the agents and the tests will have to do without


class Recovered(Assigned, frozen=True, kw_only=True, tag="state.recovered"):
    """An assignment that found our state comment and no log."""

    bookmark: Bookmark | None  # None if the comment was edited past reading
    rested: Outcome | None  # by the issue's label


class Refused(Line, frozen=True, kw_only=True, tag="issue.refused"):
    actor: str
    approval: Approval
    why: str


class ApprovalNoted(Line, frozen=True, kw_only=True, tag="approval.noted"):
    """A valid approval of an issue that is being worked on, or is ready with nothing new."""

    actor: str
    approval: Approval


class Resumed(Line, frozen=True, kw_only=True, tag="run.resumed"):
    """Unfinished work goes on in other hands or under other settings. It grants nothing."""

    job: str | None
    policy: Policy


class SlotGranted(Line, frozen=True, tag="slot.granted"): ...


class Report(Line, frozen=True, kw_only=True):
    step: str
    attempt: int


class StepSucceeded(Report, frozen=True, kw_only=True, tag="step.succeeded"):
    result: Result
    provenance: Provenance | None = None


class StepFailed(Report, frozen=True, kw_only=True, tag="step.failed"):
    fault: Fault
    provenance: Provenance | None = None


class StepLost(Report, frozen=True, tag="step.lost"): ...


class TimerFired(Line, frozen=True, kw_only=True, tag="timer.fired"):
    timer: str


class HeadMoved(Line, frozen=True, kw_only=True, tag="head.moved"):
    head: Revision
    previous_sha: str | None  # what the observer took to be pushed, so that a stale look is known


class BaseConflicted(Line, frozen=True, kw_only=True, tag="base.conflicted"):
    sha: str
    base_sha: str


class ChecksReported(Line, frozen=True, kw_only=True, tag="checks.reported"):
    sha: str
    checks: tuple[Check, ...]


class Closed(Line, frozen=True, kw_only=True, tag="work.closed"):
    what: Closable
    merged_by: str | None = None


class Cancelled(Line, frozen=True, kw_only=True, tag="run.cancelled"):
    actor: str


class Decided(Line, frozen=True, kw_only=True):
    reason: str


class StepRequested(Decided, frozen=True, kw_only=True, tag="step.requested"):
    step: str
    kind: StepKind
    attempt: int


class StepWithdrawn(Decided, frozen=True, kw_only=True, tag="step.withdrawn"):
    step: str
    kind: StepKind


class TimerSet(Decided, frozen=True, kw_only=True, tag="timer.set"):
    timer: str
    wake_at_ms: int


class AllowanceGranted(Decided, frozen=True, kw_only=True, tag="allowance.granted"):
    repairs_max: int


class RoundOpened(Decided, frozen=True, kw_only=True, tag="round.opened"):
    round: int
    sha: str


class RoundStruck(Decided, frozen=True, kw_only=True, tag="round.struck"):
    round: int


class RoundPassed(Decided, frozen=True, kw_only=True, tag="round.passed"):
    round: int


class Rested(Decided, frozen=True, kw_only=True, tag="issue.rested"):
    outcome: Outcome
    cause: Cause
    next_action: str


class Sealed(Decided, frozen=True, kw_only=True, tag="log.sealed"):
    key: str = ""  # the public key
    signature: str = ""  # must stay the last field


type Input = (
    Assigned
    | Recovered
    | Refused
    | ApprovalNoted
    | Resumed
    | SlotGranted
    | StepSucceeded
    | StepFailed
    | StepLost
    | TimerFired
    | HeadMoved
    | BaseConflicted
    | ChecksReported
    | Closed
    | Cancelled
)
type Decision = (
    StepRequested
    | StepWithdrawn
    | TimerSet
    | AllowanceGranted
    | RoundOpened
    | RoundStruck
    | RoundPassed
    | Rested
    | Sealed
)
type Event = Input | Decision
