"""A pull request: an issue whose head follows its branch for as long as it is open."""

from typing import TYPE_CHECKING, override

from msgspec.structs import replace

from machinist_events.faults import FaultError
from machinist_testkit.github.issue import Issue
from machinist_testkit.github.records import Review, ReviewState, Thread
from machinist_testkit.github.wire import RefusalError, invalid
from machinist_testkit.github.world import MAINTAINER

if TYPE_CHECKING:
    from machinist_testkit.github.repository import Repository


def unacceptable(message: str) -> RefusalError:
    return invalid("PullRequest", "custom", message=message)


class PullRequest(Issue):
    url_segment = "pull"
    permission = "pull_requests"

    def __init__(
        self,
        repository: Repository,
        title: str,
        body: str | None,
        by: str,
        *,
        branch: str,
        base: str,
        draft: bool,
        fork_sha: str | None,
    ) -> None:
        super().__init__(repository, title, body, by)
        self.node_id = f"PR_{self.id}"
        self.branch = branch
        self.base = base
        self.draft = draft
        self.from_fork = fork_sha is not None
        self.head_owner = self.author if self.from_fork else repository.owner
        self.head_sha = fork_sha or repository.branches[branch]
        self.base_sha = repository.branches[base]
        self.merge_sha: str | None = None
        self.merged_by: str | None = None
        self.reviews: list[Review] = []
        self.threads: list[Thread] = []

    @property
    def merged(self) -> bool:
        return self.merge_sha is not None

    @property
    def head_label(self) -> str:
        return f"{self.head_owner}:{self.branch}"

    @property
    def closes(self) -> list[Issue]:
        """Keywords in the body count only when the base is the default branch."""
        if self.base != self.repository.default_branch:
            return []
        return self.repository.issues_closed_by(self.body or "")

    def has_head(self, owner: str, branch: str) -> bool:
        return owner.casefold() == self.head_owner.casefold() and branch == self.branch

    def follow_branches(self) -> None:
        head, base = self._tips()
        if head is None or base is None:
            self.close()
        elif (head, base) != (self.head_sha, self.base_sha):
            self.head_sha, self.base_sha, self.updated_at = head, base, self.world.now()

    @override
    def reopen(self) -> None:
        with self.world.lock:
            if self.state == "open":
                return
            if self.merged or None in self._tips():
                why = "pull request has been merged" if self.merged else "branch has been deleted"
                raise unacceptable(f"state cannot be changed. The {self.branch} {why}.")
            self.repository.check_no_open_pull(self.head_owner, self.branch, self.base)
            super().reopen()
            self.follow_branches()

    def merge(self, *, by: str = MAINTAINER) -> str:
        with self.world.lock:
            if self.state != "open" or self.draft:
                raise FaultError(
                    f"Pull request {self.number} is closed or a draft.",
                    "Merge only one that is open and ready.",
                )
            git, parents = self.repository.git, [self.base_sha, self.head_sha]
            tree = git.text("merge-tree", "--write-tree", *parents)
            self.merge_sha = git.commit(tree, parents, f"Merge pull request #{self.number}", by)
            self.merged_by = by
            for finished in (self, *self.closes):
                finished.close()
            self.repository.force_push(self.base, self.merge_sha)
            return self.merge_sha

    def set_draft(self, draft: bool) -> None:
        with self.world.lock:
            if self.state != "open":
                raise RefusalError(422, "Pull request is closed")
            if draft:
                self.repository.check_drafts_supported()
            self.draft, self.updated_at = draft, self.world.now()

    def review(self, state: ReviewState, body: str = "", *, by: str = MAINTAINER) -> Review:
        with self.world.lock:
            author = self.world.user(by).login
            review = Review(
                next(self.world.ids), author, state, body, self.head_sha, self.world.now()
            )
            self.reviews = [*self.reviews, review]
            return review

    def open_thread(
        self,
        body: str,
        *,
        path: str,
        line: int | None = 1,
        resolved: bool = False,
        by: str = MAINTAINER,
    ) -> Thread:
        with self.world.lock:
            comment = self.world.new_comment(body, by)
            thread = Thread(next(self.world.ids), path, line, resolved, (comment,))
            self.threads = [*self.threads, thread]
            return thread

    def reply(self, thread: Thread, body: str, *, by: str = MAINTAINER) -> None:
        with self.world.lock:
            comment = self.world.new_comment(body, by)
            self.threads = [
                replace(old, comments=(*old.comments, comment)) if old.id == thread.id else old
                for old in self.threads
            ]

    def resolve(self, thread: Thread) -> None:
        with self.world.lock:
            self.threads = [
                replace(old, resolved=True) if old.id == thread.id else old for old in self.threads
            ]

    def _tips(self) -> tuple[str | None, str | None]:
        branches = self.repository.branches
        head = self.head_sha if self.from_fork else branches.get(self.branch)
        return head, branches.get(self.base)
