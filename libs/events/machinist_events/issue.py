"""An issue and what surrounds it on GitHub, as it stood when somebody looked."""

from typing import Literal, Self

from msgspec import Struct


class IssueRef(Struct, frozen=True):
    repository: str  # owner/name
    number: int

    @property
    def key(self) -> str:
        """One token of a NATS subject. GitHub's names ignore case and never hold `=`."""
        return f"{self.repository.lower().replace('.', '=')}/{self.number}"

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


class Remark(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person with write access said, in a comment, a review or an unresolved thread."""

    id: str
    author: str
    body: str
    path: str | None = None
    line: int | None = None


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
    rival_url: str | None = None  # someone else's open pull request that closes the issue


class Bookmark(Struct, frozen=True, kw_only=True):
    """The machine-readable line of the state comment. Writers can edit it: never a verdict."""

    format: Literal[1] = 1
    branch: str | None  # None until it is pushed
    pull_request: int | None
    repairs: int
    log_head: str
