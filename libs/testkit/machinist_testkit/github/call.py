"""One REST call on a repository that the caller can see: who may do what, and paging."""

import math
import re
from collections.abc import Sequence
from urllib.parse import urlencode

from machinist_testkit.github.issue import Issue
from machinist_testkit.github.pull import PullRequest
from machinist_testkit.github.records import Role
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.wire import RefusalError, Request, not_found

PAGE_ITEMS_DEFAULT = 30
PAGE_ITEMS_MAX = 100


class Call:
    def __init__(
        self, request: Request, login: str | None, repository: Repository, subpath: str
    ) -> None:
        self.request = request
        self.login = login
        self.repository = repository
        self.subpath = subpath
        self.reply_headers: dict[str, str] = {}

    def require(self, role: Role, *, unless_author: str | None = None) -> str:
        """The caller's login, if they hold the role."""
        login = signed_in(self.login)
        if login != unless_author and not self.repository.allows(login, role):
            raise RefusalError(403, f"Must have {role} access to the repository.")
        return login

    def issue(self, number: str) -> Issue:
        issue = self.repository.issue(int(number))
        if issue is None:
            raise not_found()
        if issue.deleted:
            raise RefusalError(410, "This issue was deleted")
        if moved := issue.moved_to:
            if not moved.repository.allows(self.login, "read"):
                raise not_found()
            subpath = self.subpath.replace(number, str(moved.number), 1)
            url = _permanent_url(moved.repository, subpath)
            raise RefusalError(301, "Moved Permanently", {"location": url}, url=url)
        return issue

    def pull(self, number: str) -> PullRequest:
        pull = self.repository.issue(int(number))
        if not isinstance(pull, PullRequest):
            raise not_found()
        return pull

    def commit(self, revision: str) -> str:
        sha = self.repository.git.resolve(revision) if revision.isprintable() else None
        if sha is None:
            raise RefusalError(404, f"No commit found for SHA: {revision}")
        return sha

    def page[T](self, items: Sequence[T]) -> list[T]:
        """The page that was asked for. Links to the others go into the reply."""
        query = self.request.query
        size = min(_positive(query.get("per_page", ""), PAGE_ITEMS_DEFAULT), PAGE_ITEMS_MAX)
        page = _positive(query.get("page", ""), 1)
        last = math.ceil(len(items) / size)
        earlier = {"prev": page - 1, "first": 1} if page > 1 else {}
        later = {"next": page + 1, "last": last} if page < last else {}
        url = _permanent_url(self.repository, self.subpath)
        if neighbours := earlier | later:
            self.reply_headers["link"] = ", ".join(
                f'<{url}?{urlencode({**query, "page": number})}>; rel="{relation}"'
                for relation, number in neighbours.items()
            )
        return list(items[(page - 1) * size : page * size])


def signed_in(login: str | None) -> str:
    if login is None:
        raise RefusalError(401, "Requires authentication")
    return login


def _permanent_url(repository: Repository, subpath: str) -> str:
    return f"{repository.world.url}/repositories/{repository.id}{subpath}"


def _positive(text: str, default: int) -> int:
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,8}", text) else default
