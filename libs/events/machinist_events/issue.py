"""An issue and what surrounds it on GitHub, as it stood when somebody looked."""

from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import force_setattr


class IssueRef(Struct, frozen=True):
    repository: str  # owner/name
    number: int

    def __post_init__(self) -> None:
        force_setattr(self, "repository", self.repository.lower())  # GitHub's names ignore case

    @property
    def key(self) -> str:
        """One token of a NATS subject. No name on GitHub holds `=`."""
        return f"{self.repository.replace('.', '=')}/{self.number}"

    @classmethod
    def from_key(cls, key: str) -> Self:
        repository, _, number = key.rpartition("/")
        return cls(repository.replace("=", "."), int(number))

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


class Issue(Struct, frozen=True, kw_only=True):
    """The approved text. Agents see this snapshot, whatever is edited afterwards."""

    repository: str
    number: int
    url: str
    clone_url: str
    title: str
    body: str

    @property
    def ref(self) -> IssueRef:
        return IssueRef(self.repository, self.number)

    @property
    def branch(self) -> str:
        return f"machinist/issue-{self.number}"


class Approval(Struct, frozen=True):
    """One application of the approval label."""

    id: str  # of GitHub's event
    label: str


class Ruling(Struct, frozen=True):
    """What the log says of an approval."""

    approval: Approval
    refusal: str | None = None


class Remark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person with write access said, in a comment, a review or an unresolved thread."""

    id: str
    author: str
    body: str
    at: str = ""  # ISO 8601 in UTC, which sorts as text
    in_review: bool = False
    path: str | None = None
    line: int | None = None

    @property
    def position(self) -> str:
        return f"{self.at} {self.id}"


class Revision(Struct, frozen=True, omit_defaults=True):
    """A commit, and where it forks from the base branch."""

    sha: str
    base_sha: str
    bundle: str | None = None  # the blob that holds it; None if it came from GitHub


class PullRequest(Struct, frozen=True):
    number: int
    url: str
    closed: bool = False


class Check(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One of GitHub's checks or commit statuses."""

    name: str
    status: Literal["passed", "failed", "running", "not-started"]
    fails_on_base: bool = False
    output: str = ""


class Found(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What git and GitHub show of the work on an issue."""

    head: Revision | None = None
    pull: PullRequest | None = None
    repairs: int = 0  # by the branch's own commits
    conflict_sha: str | None = None  # the base branch's tip, if the head conflicts with it
    bundle_expired: bool = False  # the head was never pushed, and its blob is no longer kept
    rival_url: str | None = None  # someone else's open pull request that closes the issue


class Bookmark(Struct, frozen=True, kw_only=True):
    """The machine-readable line of the state comment. Writers can edit it: never a verdict."""

    format: Literal[1] = 1
    branch: str | None  # None until it is pushed
    pull_request: int | None
    repairs: int
    last_heard: str = ""  # the position of the newest remark that was taken in
    log_head: str
