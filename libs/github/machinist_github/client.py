"""The calls about one repository, its issues and its pull requests."""

from collections.abc import Awaitable, Callable, Container
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from machinist_github import shapes
from machinist_github.errors import GitHubError
from machinist_github.transport import Transport

_LINKED_PULLS = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    closedByPullRequestsReferences(first: 50) {
      nodes { url state headRefName isCrossRepository } } } } }"""
_THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      pageInfo { hasNextPage endCursor }
      nodes { isResolved path line
        comments(first: 100) { nodes { id body createdAt author { login } } } } } } } }"""
_MARK_READY = """mutation($id: ID!) {
  markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"""
_MARK_DRAFT = """mutation($id: ID!) {
  convertPullRequestToDraft(input: {pullRequestId: $id}) { pullRequest { isDraft } } }"""
_THREAD_PAGES_MAX = 20


class Repository:
    def __init__(self, transport: Transport, name: str) -> None:
        self.api = transport
        self.path = f"/repos/{name}"
        self._owner, self._name = name.split("/")

    async def about(self) -> shapes.Repository:
        return await self.api.get(self.path, shapes.Repository)

    async def may_write(self, login: str) -> bool:
        path = f"{self.path}/collaborators/{quote(login, safe='')}/permission"
        try:
            return (await self.api.get(path, shapes.Access)).permission in ("admin", "write")
        except GitHubError as error:
            if error.status == 404:
                return False
            raise

    async def issue(self, number: int) -> shapes.Issue:
        return await self.api.get(f"{self.path}/issues/{number}", shapes.Issue)

    async def issues_labelled(self, label: str) -> list[shapes.Issue]:
        query = urlencode({"labels": label, "state": "open"})
        issues = await self.api.pages(f"{self.path}/issues?{query}", list[shapes.Issue])
        return [issue for issue in issues if issue.pull_request is None]

    async def comments(self, number: int) -> list[shapes.Comment]:
        return await self.api.pages(f"{self.path}/issues/{number}/comments", list[shapes.Comment])

    async def add_comment(self, number: int, body: str) -> int:
        path = f"{self.path}/issues/{number}/comments"
        return (await self.api.write("POST", path, {"body": body}, shapes.Comment)).id

    async def edit_comment(self, id: int, body: str) -> None:
        await self._write("PATCH", f"issues/comments/{id}", {"body": body})

    async def delete_comment(self, id: int) -> None:
        await self._write("DELETE", f"issues/comments/{id}", None, done_if=404)

    async def labels(self) -> list[shapes.Label]:
        return await self.api.pages(f"{self.path}/labels", list[shapes.Label])

    async def create_label(self, name: str, color: str, description: str) -> None:
        label = {"name": name, "color": color, "description": description}
        await self._write("POST", "labels", label, done_if=422)

    async def add_label(self, number: int, name: str) -> None:
        await self._write("POST", f"issues/{number}/labels", {"labels": [name]})

    async def remove_label(self, number: int, name: str) -> None:
        path = f"issues/{number}/labels/{quote(name, safe=':')}"
        await self._write("DELETE", path, None, done_if=404)

    async def pull(self, number: int) -> shapes.Pull:
        return await self.api.get(f"{self.path}/pulls/{number}", shapes.Pull)

    async def pulls_from(self, branch: str) -> list[shapes.Pull]:
        """Open ones first, then the newest."""
        query = urlencode({"head": f"{self._owner}:{branch}", "state": "all"})
        pulls = await self.api.pages(f"{self.path}/pulls?{query}", list[shapes.Pull])
        # GitHub ignores a filter that it dislikes.
        ours = [pull for pull in pulls if pull.head.ref == branch]
        return sorted(ours, key=lambda pull: (pull.state != "open", -pull.number))

    async def pull_of(
        self,
        branch: str,
        commits: Callable[[], Awaitable[Container[str]]],
        known: int | None = None,
    ) -> shapes.Pull | None:
        """A closed one may belong to an earlier branch of the name: the branch's commits tell."""
        for each in await self.pulls_from(branch):
            if each.state == "open" or each.number == known or each.head.sha in await commits():
                return each
        return None

    async def open_pull(
        self, *, head: str, base: str, title: str, body: str, draft: bool
    ) -> shapes.Pull:
        pull = {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        return await self.api.write("POST", f"{self.path}/pulls", pull, shapes.Pull)

    async def edit_pull(self, number: int, title: str, body: str) -> None:
        await self._write("PATCH", f"pulls/{number}", {"title": title, "body": body})

    async def set_draft(self, pull: shapes.Pull, draft: bool) -> None:
        await self.api.graphql(_MARK_DRAFT if draft else _MARK_READY, id=pull.node_id)

    async def reviews(self, number: int) -> list[shapes.Review]:
        return await self.api.pages(f"{self.path}/pulls/{number}/reviews", list[shapes.Review])

    async def linked_pulls(self, number: int) -> list[shapes.LinkedPull]:
        issue = (await self.query(_LINKED_PULLS, number))["issue"]
        nodes = (issue["closedByPullRequestsReferences"] or {}).get("nodes") or []
        return [msgspec.convert(node, shapes.LinkedPull) for node in nodes if node]

    async def unresolved_threads(self, number: int) -> list[shapes.ThreadComment]:
        comments, after = [], None
        for _ in range(_THREAD_PAGES_MAX):
            pull = (await self.query(_THREADS, number, after=after))["pullRequest"]
            page = pull["reviewThreads"]
            comments += [
                msgspec.convert(thread | comment, shapes.ThreadComment)
                for thread in page["nodes"]
                if not thread["isResolved"]
                for comment in thread["comments"]["nodes"]
            ]
            if not page["pageInfo"]["hasNextPage"]:
                break
            after = page["pageInfo"]["endCursor"]
        return comments

    async def query(self, document: str, number: int, **more: object) -> Any:
        names = {"owner": self._owner, "name": self._name, "number": number}
        return (await self.api.graphql(document, **names, **more))["repository"]

    async def _write(self, method: str, path: str, body: object, done_if: int = 0) -> None:
        try:
            await self.api.write(method, f"{self.path}/{path}", body, object)
        except GitHubError as error:
            if error.status != done_if:
                raise
