"""What all repositories share: accounts, ids and the one lock.

Every change, over HTTP or by a test, is made under `lock`. Lists that a test can read are replaced
and never changed in place, so reading takes no lock and what was read stays as it was.
"""

import itertools
import secrets
import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from machinist_testkit.github.records import Comment, User
from machinist_testkit.github.wire import RefusalError, check_length

if TYPE_CHECKING:
    from machinist_testkit.github.repository import Repository

MAINTAINER = "maintainer"  # administers every repository, and acts unless a test names another
MACHINE_USER = "machinist-bot"  # owns the default token, and may write to every repository
BODY_CHARACTERS_MAX = 65_536


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_token() -> str:
    return f"ghp_{secrets.token_hex(18)}"


class World:
    def __init__(self, url: str) -> None:
        self.url = url
        self.lock = threading.RLock()
        # As on GitHub, ids do not fit in 32 bits and cannot be mistaken for issue numbers.
        self.ids = itertools.count(5_000_000_001)
        self.users: dict[str, User] = {}
        self.repositories: dict[str, Repository] = {}

    def user(self, login: str) -> User:
        """The account with this login, which is made when it is first named."""
        with self.lock:
            key = login.casefold()
            if key not in self.users:
                self.users[key] = User(next(self.ids), login, new_token())
            return self.users[key]

    def authenticate(self, token: str) -> str:
        with self.lock:
            for user in self.users.values():
                if user.token == token:
                    return user.login
        raise RefusalError(401, "Bad credentials")

    def visible_repository(self, full_name: str, login: str | None) -> Repository | None:
        repository = self.repositories.get(full_name.casefold())
        return repository if repository and repository.allows(login, "read") else None

    def new_comment(self, body: str, by: str) -> Comment:
        check_comment(body)
        with self.lock:
            at = now()
            return Comment(next(self.ids), self.user(by).login, body, at, at)


def check_comment(body: str) -> None:
    if not body.strip():
        raise RefusalError(422, "Body cannot be blank")
    check_length("IssueComment", "body", body, BODY_CHARACTERS_MAX)
