"""Who labelled an issue and when it was edited, read together with the text in one query."""

from typing import Any

import msgspec
from msgspec import Struct, field

from machinist_github.client import Repository

_QUERY = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    title body lastEditedAt
    timelineItems(last: 100, itemTypes: [LABELED_EVENT, UNLABELED_EVENT, RENAMED_TITLE_EVENT]) {
      nodes { __typename
        ... on LabeledEvent { id createdAt actor { __typename login } label { name } }
        ... on UnlabeledEvent { createdAt label { name } }
        ... on RenamedTitleEvent { createdAt } } } } } }"""


class Actor(Struct, frozen=True):
    login: str
    kind: str = field(name="__typename", default="User")

    @property
    def is_bot(self) -> bool:
        return self.kind == "Bot" or self.login.endswith("[bot]")


class Item(Struct, frozen=True, rename="camel"):
    created_at: str  # ISO 8601 in UTC, which sorts as text
    kind: str = field(name="__typename")
    id: str = ""
    actor: Actor | None = None
    label: dict[str, Any] = {}


class History(Struct, frozen=True):
    title: str
    body: str
    edited_at: str  # of the title or the body; empty if neither ever was
    items: tuple[Item, ...]

    def labelling(self, label: str) -> Item | None:
        """The event that put this label on, unless it has come off since."""
        about = [i for i in self.items if i.label.get("name", "").casefold() == label.casefold()]
        return about[-1] if about and about[-1].kind == "LabeledEvent" else None


async def history_of(repository: Repository, number: int) -> History:
    issue = (await repository.query(_QUERY, number))["issue"]
    nodes = list(filter(None, issue["timelineItems"]["nodes"]))
    items = msgspec.convert(nodes, tuple[Item, ...])
    renames = [item.created_at for item in items if item.kind == "RenamedTitleEvent"]
    edited_at = max([issue["lastEditedAt"] or "", *renames])
    return History(issue["title"], issue["body"] or "", edited_at, items)
