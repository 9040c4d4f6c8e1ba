"""An issue, with its labels and comments. Labels match whatever their letter case."""

from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from machinist_testkit.github.records import Comment, EventKind, LabelChange, TimelineEvent
from machinist_testkit.github.wire import RefusalError
from machinist_testkit.github.world import MAINTAINER, check_comment

if TYPE_CHECKING:
    from machinist_testkit.github.repository import Repository


class Issue:
    url_segment = "issues"
    permission = "issues"

    def __init__(self, repository: Repository, title: str, body: str | None, by: str) -> None:
        self.repository = repository
        self.world = repository.world
        self.id = next(self.world.ids)
        self.number = len(repository.numbered) + 1
        self.url = f"{repository.url}/{self.url_segment}/{self.number}"
        self.author = self.world.user(by).login
        self.title = title
        self.body = body or None
        self.created_at = self.updated_at = self.world.now()
        self.closed_at: str | None = None
        self.labels: list[str] = []
        self.timeline: list[TimelineEvent] = []
        self.last_edited_at: str | None = None
        self.comments: list[Comment] = []
        self.deleted = False
        self.moved_to: Issue | None = None

    @property
    def state(self) -> Literal["open", "closed"]:
        return "closed" if self.closed_at else "open"

    @property
    def label_history(self) -> list[LabelChange]:
        return [
            LabelChange("added" if each.kind == "LABELED_EVENT" else "removed", each.name, each.by)
            for each in self.timeline
            if each.kind != "RENAMED_TITLE_EVENT"
        ]

    def edit(
        self, *, title: str | None = None, body: str | None = None, by: str = MAINTAINER
    ) -> None:
        """A new title shows in the timeline alone, and a new body in `last_edited_at` alone."""
        with self.world.lock:
            self.updated_at = self.world.now()
            if title is not None and title != self.title:
                self.title = title
                self._note("RENAMED_TITLE_EVENT", title, by)
            if body is not None and body != (self.body or ""):
                self.body, self.last_edited_at = body or None, self.updated_at

    def close(self) -> None:
        with self.world.lock:
            if self.state == "open":
                self.closed_at = self.updated_at = self.world.now()

    def reopen(self) -> None:
        with self.world.lock:
            self.closed_at, self.updated_at = None, self.world.now()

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
            edited = replace(comment, body=body, updated_at=self.world.now())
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
                self._note("LABELED_EVENT", label.name, by)

    def remove_label(self, name: str, *, by: str = MAINTAINER) -> None:
        with self.world.lock:
            label = self.repository.label(name)
            if label is None or label.name not in self.labels:
                raise RefusalError(404, "Label does not exist")
            self.labels = [kept for kept in self.labels if kept != label.name]
            self._note("UNLABELED_EVENT", label.name, by)

    def _note(self, kind: EventKind, name: str, by: str) -> None:
        self.updated_at, actor = self.world.now(), self.world.user(by).login
        event = TimelineEvent(next(self.world.ids), kind, name, actor, self.updated_at)
        self.timeline = [*self.timeline, event]
