"""The status object: what `machinist status` prints, and the projection that lists read."""

from collections.abc import Iterable
from typing import Literal, Self, get_args

from msgspec import Struct
from msgspec.structs import asdict

from machinist_events.faults import NoRecordError
from machinist_events.schema import Cause, Outcome
from machinist_events.story import Phase, Round, Story
from machinist_events.usage import Tokens

RESTING: tuple[Outcome, ...] = get_args(Outcome.__value__)


def label_of(phase: Phase) -> str:
    return f"machinist:{phase}"


_RESTING_LABELS = frozenset(map(label_of, RESTING))


class CheckStatus(Struct, frozen=True):
    name: str
    passed: bool


class Tally(Struct, frozen=True):
    """What one reviewer raised under one model, and what the challenger made of it."""

    reviewer: str
    model: str
    raised: int
    confirmed: int
    refuted: int


class Status(Struct, frozen=True, kw_only=True):
    issue: str
    name: str  # owner/repo#12
    title: str
    run: str
    job: str | None
    earlier_jobs: tuple[str, ...]
    priority: int
    label: str
    since_ms: int
    sealed_ms: int
    pull_request: str | None
    pull_request_open: bool
    branch: str
    base_sha: str
    head_sha: str | None
    pushed_sha: str | None
    repairs: int
    checks: tuple[CheckStatus, ...]
    review: Literal["approved", "changes-requested", "pending"]
    cause: Cause | None
    reason: str | None
    next_action: str | None
    tokens: frozendict[str, Tokens]
    findings: tuple[Tally, ...]

    @property
    def resting(self) -> bool:
        return self.label in _RESTING_LABELS

    @property
    def is_under_way(self) -> bool:
        return not self.resting and self.label != label_of("queued")

    @property
    def milestone(self) -> str:
        """Changes whenever GitHub should be told. Lesser news waits for the next one."""
        marks = (self.label, self.pushed_sha, self.pull_request, self.repairs, self.reason)
        return repr((self.run, self.sealed_ms, *marks))

    @classmethod
    def of_job(cls, job: str, statuses: Iterable[Self]) -> Self:
        for status in statuses:
            if job in (status.job, *status.earlier_jobs):
                return status
        raise NoRecordError(job)

    @classmethod
    def of(cls, story: Story) -> Self:
        current = story.round
        runs = current.gate.trial.runs if current and current.gate else ()
        reported = (current and current.checks) or ()
        checks = [check for check in reported if check.status in ("passed", "failed")]
        struck = story.needs_repair
        pauses = (s.fault.cause for s in story.steps if s.fault and s.fault.kind == "limit")
        return cls(
            issue=story.issue.url,
            name=str(story.issue.ref),
            title=story.issue.title,
            run=story.run_id,
            job=story.job,
            earlier_jobs=story.earlier_jobs,
            priority=story.priority,
            label=label_of(story.phase),
            since_ms=story.since_ms,
            sealed_ms=story.sealed_ms,
            pull_request=story.pull.url if story.pull else None,
            pull_request_open=story.pull is not None and not story.pull.closed,
            branch=story.issue.branch,
            base_sha=story.revision.base_sha,
            head_sha=story.head.sha if story.head else None,
            pushed_sha=story.pushed_sha,
            repairs=story.repairs,
            checks=(
                *(CheckStatus(run.command, run.passed) for run in runs),
                *(CheckStatus(check.name, check.status == "passed") for check in checks),
            ),
            review="approved" if story.approved else "changes-requested" if struck else "pending",
            cause=story.rest.cause if story.rest else None,
            reason=story.rest.reason if story.rest else next(pauses, None),
            next_action=story.rest.next_action if story.rest else None,
            tokens=story.tokens_by_role,
            findings=tallies(story.rounds),
        )


class Listing(Status, frozen=True, kw_only=True):
    """A status as it is stored: a witness that the log once reached this event."""

    seq: int = 0

    @classmethod
    def at(cls, seq: int, status: Status) -> Self:
        return cls(**asdict(status), seq=seq)


def tallies(rounds: Iterable[Round]) -> tuple[Tally, ...]:
    fates: dict[tuple[str, str], list[str | None]] = {}
    for each in rounds:
        for finding in each.findings:
            source, verdict = finding.raised_by, each.verdict_on(finding)
            key = (source, each.models.get(source, ""))
            fates.setdefault(key, []).append(verdict.verdict if verdict else None)
    return tuple(
        Tally(*key, len(found), found.count("confirmed"), found.count("refuted"))
        for key, found in fates.items()
    )
