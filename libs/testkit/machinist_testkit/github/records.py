"""What a test reads back. Each record is frozen, so one that a test holds never changes."""

from typing import Literal

from msgspec import Struct

type Role = Literal["none", "read", "triage", "write", "maintain", "admin"]
type ReviewState = Literal["APPROVED", "CHANGES_REQUESTED", "COMMENTED", "DISMISSED"]
type EventKind = Literal["LABELED_EVENT", "UNLABELED_EVENT", "RENAMED_TITLE_EVENT"]
type StatusState = Literal["error", "failure", "pending", "success"]
type CheckStatus = Literal["queued", "in_progress", "completed", "waiting", "requested", "pending"]
type Conclusion = Literal[
    "success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"
]
type RunConclusion = Conclusion | Literal["stale", "startup_failure"]


class User(Struct, frozen=True):
    id: int
    login: str
    token: str


class Label(Struct, frozen=True):
    id: int
    name: str
    color: str
    description: str | None


class LabelChange(Struct, frozen=True):
    action: Literal["added", "removed"]
    name: str
    by: str


class TimelineEvent(Struct, frozen=True):
    id: int
    kind: EventKind
    name: str  # the label, or the new title
    by: str
    created_at: str


class Comment(Struct, frozen=True):
    id: int
    author: str
    body: str
    created_at: str
    updated_at: str


class Review(Struct, frozen=True):
    id: int
    author: str
    state: ReviewState
    body: str
    sha: str
    submitted_at: str


class Thread(Struct, frozen=True):
    id: int
    path: str
    line: int | None
    resolved: bool
    comments: tuple[Comment, ...]


class Workflow(Struct, frozen=True):
    id: int
    name: str
    path: str
    state: Literal["active", "disabled_manually"]
    created_at: str


class WorkflowRun(Struct, frozen=True):
    id: int
    suite_id: int
    workflow: Workflow
    sha: str
    event: str
    status: CheckStatus
    conclusion: RunConclusion | None
    created_at: str


class CheckRun(Struct, frozen=True):
    id: int
    sha: str
    name: str
    status: CheckStatus
    conclusion: Conclusion | None
    summary: str | None
    created_at: str
    run: WorkflowRun | None = None  # it is then a job, with an id of its own
    job_id: int | None = None
    log: str | None = None


class Status(Struct, frozen=True):
    id: int
    sha: str
    context: str
    state: StatusState
    description: str | None
    created_at: str


class Artifact(Struct, frozen=True):
    id: int
    name: str
    archive: bytes
    run_id: int
    branch: str
    from_fork: bool
    created_at: str
    expired: bool = False


class Commit(Struct, frozen=True):
    sha: str
    parents: tuple[str, ...]
    author: str
    message: str


class Comparison(Struct, frozen=True):
    commits: int
    changed_files: int
    additions: int
    deletions: int
    mergeable: bool
