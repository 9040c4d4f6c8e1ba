"""The kinds of work, who does each, and what each may come back with."""

from typing import Literal

from msgspec import Struct

from machinist_events.issue import PullRequest, Revision
from machinist_events.usage import Tokens

type Reviewer = Literal[
    "reviewer.correctness", "reviewer.security", "reviewer.tests", "reviewer.style"
]
type Role = Literal["planner", "implementer", "fixer", "challenger", "scribe"] | Reviewer
type StepKind = Role | Literal["baseline", "gate", "push", "open", "ready"]
type Worker = Literal["agent-runner", "gate", "publisher"]
type Closable = Literal["issue", "pull request", "branch"]

REVIEWERS: tuple[Reviewer, ...] = (
    "reviewer.correctness",
    "reviewer.security",
    "reviewer.tests",
    "reviewer.style",
)
ROLES: tuple[Role, ...] = ("planner", "implementer", *REVIEWERS, "challenger", "fixer", "scribe")


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    raised_by: str
    severity: Literal["blocker", "major", "minor"]
    title: str
    detail: str
    path: str | None = None
    line: int | None = None


class Verdict(Struct, frozen=True):
    id: str
    verdict: Literal["confirmed", "refuted"]
    reason: str


class CommandRun(Struct, frozen=True, kw_only=True, omit_defaults=True):
    command: str
    exit_code: int | None  # None if it was stopped at a limit
    excerpt: str = ""
    output: str | None = None  # a blob
    duration_ms: int = 0

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


class Trial(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The test commands on one tree, or the `setup` command that kept them from running."""

    runs: tuple[CommandRun, ...]
    setup_failed: bool = False
    paths: tuple[str, ...] = ()  # the files that were taken from the other commit

    @property
    def failures(self) -> tuple[CommandRun, ...]:
        return tuple(run for run in self.runs if not run.passed)

    @property
    def passed(self) -> bool:
        return bool(self.runs) and not self.failures


class _Result(Struct, frozen=True, tag_field="kind", omit_defaults=True): ...


class Plan(_Result, frozen=True, tag="plan"):
    plan: str
    acceptance_criteria: tuple[str, ...]


class Change(_Result, frozen=True, tag="change"):
    summary: str
    head: Revision | None  # None if no file changed


class Question(_Result, frozen=True, tag="question"):
    text: str


class Review(_Result, frozen=True, tag="review"):
    findings: tuple[Finding, ...]


class Challenge(_Result, frozen=True, tag="challenge"):
    verdicts: tuple[Verdict, ...]


class Prose(_Result, frozen=True, tag="prose"):
    title: str
    body: str


class Tested(_Result, frozen=True, tag="tested"):
    trial: Trial
    old_tests: Trial | None = None  # the base's tests on the new code
    new_tests: Trial | None = None  # the change's tests on the base's code
    findings: tuple[Finding, ...] = ()


class Pushed(_Result, frozen=True, tag="pushed"):
    sha: str


class Opened(_Result, frozen=True, tag="opened"):
    pull: PullRequest


class Readied(_Result, frozen=True, tag="readied"): ...


class Overtaken(_Result, frozen=True, tag="overtaken"):
    """The branch holds a commit that is not ours."""

    head: Revision


class Conflicted(_Result, frozen=True, tag="conflicted"):
    """The head can no longer be merged into the base branch."""

    base_sha: str


class Gone(_Result, frozen=True, tag="gone"):
    what: Closable
    merged_by: str | None = None


type Result = (
    Plan
    | Change
    | Question
    | Review
    | Challenge
    | Prose
    | Tested
    | Pushed
    | Opened
    | Readied
    | Overtaken
    | Conflicted
    | Gone
)


class Duty(Struct, frozen=True):
    worker: Worker
    results: tuple[type[Result], ...]


DUTIES: frozendict[StepKind, Duty] = frozendict[StepKind, Duty](
    {
        "planner": Duty("agent-runner", (Plan, Question)),
        "implementer": Duty("agent-runner", (Change, Question)),
        "fixer": Duty("agent-runner", (Change, Question)),
        "challenger": Duty("agent-runner", (Challenge,)),
        "scribe": Duty("agent-runner", (Prose,)),
        "baseline": Duty("gate", (Tested,)),
        "gate": Duty("gate", (Tested,)),
        "push": Duty("publisher", (Pushed, Overtaken, Gone)),
        "open": Duty("publisher", (Opened, Gone)),
        "ready": Duty("publisher", (Readied, Overtaken, Conflicted, Gone)),
    }
) | frozendict.fromkeys(REVIEWERS, Duty("agent-runner", (Review,)))


class Provenance(Struct, kw_only=True, omit_defaults=True):
    """What produced a result or a fault. A worker fills it in as it goes."""

    duration_ms: int = 0
    executor: str | None = None
    version: str | None = None
    model: str | None = None
    prompt: str | None = None  # a blob, and so the prompt's SHA-256
    transcript: str | None = None  # a blob
    sandbox: str | None = None
    image: str | None = None
    tokens: Tokens = Tokens()
    setup_hosts: tuple[str, ...] = ()
    refused_hosts: frozendict[str, str] = frozendict()  # host: the key that would allow it
