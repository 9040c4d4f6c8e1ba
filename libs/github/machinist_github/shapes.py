"""The few fields that we read from GitHub's answers."""

from msgspec import Struct

from machinist_events.issue import PullRequest


class User(Struct, frozen=True):
    login: str
    type: str = "User"


class Label(Struct, frozen=True):
    name: str


class Permissions(Struct, frozen=True):
    push: bool = True


class Repository(Struct, frozen=True):
    full_name: str
    clone_url: str
    default_branch: str
    archived: bool = False
    permissions: Permissions | None = None  # absent for some kinds of token


class Issue(Struct, frozen=True):
    number: int
    html_url: str
    title: str
    state: str
    body: str | None = None
    updated_at: str = ""
    labels: tuple[Label, ...] = ()
    pull_request: dict[str, object] | None = None

    @property
    def label_names(self) -> dict[str, str]:
        """Each label's own spelling, by its case-folded name."""
        return {label.name.casefold(): label.name for label in self.labels}


class Comment(Struct, frozen=True):
    id: int
    updated_at: str = ""  # ISO 8601 in UTC, which sorts as text
    body: str = ""
    user: User | None = None  # None once the account is deleted


class Review(Struct, frozen=True):
    id: int
    state: str
    body: str | None = None
    submitted_at: str | None = None
    user: User | None = None


class Head(Struct, frozen=True):
    sha: str
    ref: str


class Pull(Struct, frozen=True):
    number: int
    node_id: str
    html_url: str
    state: str
    title: str
    head: Head
    body: str | None = None
    draft: bool = False
    mergeable: bool | None = None  # None while GitHub works it out
    merged_by: User | None = None

    @property
    def for_the_log(self) -> PullRequest:
        return PullRequest(self.number, self.html_url, closed=self.state != "open")


class Access(Struct, frozen=True):
    permission: str


class ThreadComment(Struct, frozen=True, rename="camel"):
    id: str
    body: str
    created_at: str
    author: User | None
    path: str
    line: int | None


class LinkedPull(Struct, frozen=True, rename="camel"):
    url: str
    state: str
    head_ref_name: str
    is_cross_repository: bool
