"""One REST call: who may do what, and paging."""

import math
import re
from collections.abc import Sequence
from urllib.parse import urlencode

from machinist_testkit.github.access import Caller, Level
from machinist_testkit.github.issue import Issue
from machinist_testkit.github.pull import PullRequest
from machinist_testkit.github.records import Role
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.wire import RefusalError, Request, not_found
from machinist_testkit.github.world import World

PAGE_ITEMS_DEFAULT = 30
PAGE_ITEMS_MAX = 100


class AccountCall:
    def __init__(self, world: World, request: Request, caller: Caller) -> None:
        self.world = world
        self.request = request
        self.caller = caller
        self.url = f"{world.url}{request.root}{request.raw_path}"
        self.reply_headers: dict[str, str] = {}

    def page[T](self, items: Sequence[T]) -> list[T]:
        """The page that was asked for. Links to the others go into the reply."""
        query = self.request.query
        size = min(_positive(query.get("per_page", ""), PAGE_ITEMS_DEFAULT), PAGE_ITEMS_MAX)
        page = _positive(query.get("page", ""), 1)
        last = math.ceil(len(items) / size)
        earlier = {"prev": page - 1, "first": 1} if page > 1 else {}
        later = {"next": page + 1, "last": last} if page < last else {}
        if neighbours := earlier | later:
            self.reply_headers["link"] = ", ".join(
                f'<{self.url}?{urlencode({**query, "page": number})}>; rel="{relation}"'
                for relation, number in neighbours.items()
            )
        return list(items[(page - 1) * size : page * size])


class Call(AccountCall):
    """A call on a repository that the caller can see."""

    def __init__(
        self, request: Request, caller: Caller, repository: Repository, subpath: str
    ) -> None:
        super().__init__(repository.world, request, caller)
        self.repository = repository
        self.subpath = subpath
        self.url = self._permanent_url(repository, subpath)

    def permit(self, permission: str) -> None:
        level: Level = "read" if self.request.method == "GET" else "write"
        self.caller.check(self.repository, permission, level)

    def require(self, role: Role, *, unless_author: str | None = None) -> str:
        """The caller's login, if they hold the role."""
        login = self.caller.signed_in()
        if login != unless_author and not self.caller.holds(self.repository, role):
            raise RefusalError(403, f"Must have {role} access to the repository.")
        return login

    def issue(self, number: str) -> Issue:
        issue = self.repository.issue(int(number))
        if issue is None:
            raise not_found()
        self.permit(issue.permission)
        if issue.deleted:
            raise RefusalError(410, "This issue was deleted")
        if moved := issue.moved_to:
            if not self.caller.holds(moved.repository, "read"):
                raise not_found()
            subpath = self.subpath.replace(number, str(moved.number), 1)
            url = self._permanent_url(moved.repository, subpath)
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

    def _permanent_url(self, repository: Repository, subpath: str) -> str:
        return f"{self.world.url}{self.request.root}/repositories/{repository.id}{subpath}"


def _positive(text: str, default: int) -> int:
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,8}", text) else default
