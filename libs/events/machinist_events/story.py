"""What the orchestrator tells the other services about an issue. All of it comes from the log."""

from typing import Literal

from msgspec import Struct

from machinist_events.faults import Fault
from machinist_events.issue import Check, Issue, PullRequest, Remark, Revision
from machinist_events.policy import Policy
from machinist_events.schema import Outcome, Rested
from machinist_events.steps import (
    REVIEWERS,
    ROLES,
    Finding,
    Plan,
    Prose,
    StepKind,
    Tested,
    Trial,
    Verdict,
)
from machinist_events.usage import Tokens

type Phase = Literal["queued", "planning", "building", "verifying"] | Outcome

_SOURCES = (*REVIEWERS, "gate")  # of findings, in the order in which they are told


class Step(Struct, frozen=True, kw_only=True):
    """Work that was requested and has no result yet."""

    id: str
    kind: StepKind
    attempt: int
    failures: int = 0
    fault: Fault | None = None  # of the latest attempt that failed
    status: Literal["working", "failed", "superseded"] = "working"


class Round(Struct, frozen=True, kw_only=True):
    """The verification of one commit."""

    number: int
    sha: str
    reviews: frozendict[str, tuple[Finding, ...]] = frozendict()
    models: frozendict[str, str] = frozendict()  # by reviewer; the executor if it names none
    gate: Tested | None = None
    checks: tuple[Check, ...] | None = None  # None until GitHub has been asked
    verdicts: tuple[Verdict, ...] | None = None  # None until the challenger has answered
    outcome: Literal["open", "struck", "passed"] = "open"

    @property
    def findings(self) -> tuple[Finding, ...]:
        found: list[Finding] = []
        for source in _SOURCES:
            found += self.reviews.get(source, ())
        return tuple(found)

    @property
    def blockers(self) -> tuple[Finding, ...]:
        """The blockers that stand: one that the challenger left unanswered does."""
        refuted = {each.id for each in self.verdicts or () if each.verdict == "refuted"}
        return tuple(f for f in self.findings if f.severity == "blocker" and f.id not in refuted)

    @property
    def failed_checks(self) -> tuple[Check, ...]:
        return tuple(c for c in self.checks or () if c.status == "failed" and not c.fails_on_base)

    def verdict_on(self, finding: Finding) -> Verdict | None:
        return next((each for each in self.verdicts or () if each.id == finding.id), None)


class Story(Struct, frozen=True, kw_only=True):
    run_id: str
    job: str | None
    earlier_jobs: tuple[str, ...] = ()
    priority: int
    since_ms: int = 0  # when it was last assigned, or came to rest
    sealed_ms: int = 0  # when its log was last sealed
    issue: Issue
    base_branch: str
    base_sha: str
    policy: Policy
    remarks: tuple[Remark, ...] = ()
    caveats: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    has_slot: bool = False
    steps: tuple[Step, ...] = ()
    plan: Plan | None = None
    baseline: Trial | None = None
    summaries: tuple[str, ...] = ()  # the authors' own accounts, which no reviewer may see
    head: Revision | None = None
    pushed_sha: str | None = None
    pull: PullRequest | None = None
    earlier_rounds: tuple[Round, ...] = ()
    round: Round | None = None  # the head's
    rework: bool = False  # a person asked for more, and the fixer has yet to do it
    conflict_sha: str | None = None  # the base's tip, which the fixer has yet to merge in
    repairs: int = 0
    prose: Prose | None = None
    rest: Rested | None = None
    spent: frozendict[str, Tokens] = frozendict()
    refused_hosts: frozendict[str, str] = frozendict()

    @property
    def phase(self) -> Phase:
        if self.rest:
            return self.rest.outcome
        if not self.has_slot:
            return "queued"
        if self.head is None:
            return "building" if self.plan and self.baseline else "planning"
        return "building" if self.needs_repair else "verifying"

    @property
    def needs_repair(self) -> bool:
        struck = self.round is not None and self.round.outcome == "struck"
        return struck or self.rework or self.conflict_sha is not None

    @property
    def awaits_checks(self) -> bool:
        """Whether GitHub's checks are all that the round still lacks."""
        return self.phase == "verifying" and not self.steps

    @property
    def rounds(self) -> tuple[Round, ...]:
        return (*self.earlier_rounds, self.round) if self.round else self.earlier_rounds

    @property
    def approved(self) -> bool:
        return self.round is not None and self.round.outcome == "passed" and not self.needs_repair

    @property
    def revision(self) -> Revision:
        """The commit that the next step starts from."""
        return self.head or Revision(self.base_sha, self.base_sha)

    @property
    def tokens_by_role(self) -> frozendict[str, Tokens]:
        return frozendict((role, self.spent[role]) for role in ROLES if role in self.spent)

    @property
    def tokens_spent(self) -> int:
        return sum(tokens.total for tokens in self.spent.values())
