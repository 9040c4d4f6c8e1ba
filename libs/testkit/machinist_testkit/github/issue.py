"""An issue, with its labels and comments. Labels match whatever their letter case."""

from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from machinist_testkit.github.records import Comment, LabelChange
from machinist_testkit.github.wire import RefusalError
from machinist_testkit.github.world import MAINTAINER, check_comment, now

if TYPE_CHECKING:
    from machinist_testkit.github.repository import Repository


class Issue:
    url_segment = "issues"

    def __init__(self, repository: Repository, title: str, body: str | None, by: str) -> None:
        self.repository = repository
        self.world = repository.world
        self.id = next(self.world.ids)
        self.number = len(repository.numbered) + 1
        self.url = f"{repository.url}/{self.url_segment}/{self.number}"
        self.author = self.world.user(by).login
        self.title = title
        self.body = body or None
        self.created_at = self.updated_at = now()
        self.closed_at: str | None = None
        self.labels: list[str] = []
        self.label_history: list[LabelChange] = []
        self.comments: list[Comment] = []
        self.deleted = False
        self.moved_to: Issue | None = None

    @property
    def state(self) -> Literal["open", "closed"]:
        return "closed" if self.closed_at else "open"

    def edit(self, *, title: str | None = None, body: str | None = None) -> None:
        with self.world.lock:
            if title is not None:
                self.title = title
            if body is not None:
                self.body = body or None
            self.updated_at = now()

    def close(self) -> None:
        with self.world.lock:
            if self.state == "open":
                self.closed_at = self.updated_at = now()

    def reopen(self) -> None:
        with self.world.lock:
            self.closed_at, self.updated_at = None, now()

    def delete(self) -> None:
        with self.world.lock:
            self.deleted = True

    def transfer(self, to: Repository) -> Issue:
        with self.world.lock:
            self.moved_to = to.open_issue(self.title, self.body, by=self.author)
            self.moved_to.comments, self.comments = self.comments, []
            return self.moved_to

    def comment(self, body: str, *, by: str = MAINTAINER) -> Comment:
        with self.world.lock:
            comment = self.world.new_comment(body, by)
            self.comments = [*self.comments, comment]
            self.updated_at = comment.created_at
            return comment

    def edit_comment(self, comment: Comment, body: str) -> Comment:
        check_comment(body)
        with self.world.lock:
            edited = replace(comment, body=body, updated_at=now())
            self.comments = [edited if old.id == comment.id else old for old in self.comments]
            return edited

    def delete_comment(self, comment: Comment) -> None:
        with self.world.lock:
            self.comments = [kept for kept in self.comments if kept.id != comment.id]

    def add_label(self, name: str, *, by: str = MAINTAINER) -> None:
        """A label that the repository lacks is made, in grey."""
        with self.world.lock:
            label = self.repository.label(name) or self.repository.create_label(name)
            if label.name not in self.labels:
                self.labels = [*self.labels, label.name]
                self._note(LabelChange("added", label.name, self.world.user(by).login))

    def remove_label(self, name: str, *, by: str = MAINTAINER) -> None:
        with self.world.lock:
            label = self.repository.label(name)
            if label is None or label.name not in self.labels:
                raise RefusalError(404, "Label does not exist")
            self.labels = [kept for kept in self.labels if kept != label.name]
            self._note(LabelChange("removed", label.name, self.world.user(by).login))

    def _note(self, change: LabelChange) -> None:
        self.label_history = [*self.label_history, change]
        self.updated_at = now()
