"""What all repositories share: accounts, tokens, ids, the clock and the one lock.

Every change, over HTTP or by a test, is made under `lock`. Lists that a test can read are replaced
and never changed in place, so reading takes no lock and what was read stays as it was.
"""

import base64
import itertools
import secrets
import threading
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from machinist_testkit.github.access import Caller
from machinist_testkit.github.records import Comment, User
from machinist_testkit.github.wire import RefusalError, Reply, check_length

if TYPE_CHECKING:
    from machinist_testkit.github.apps import App
    from machinist_testkit.github.repository import Repository

MAINTAINER = "maintainer"  # administers every repository, and acts unless a test names another
MACHINE_USER = "machinist-bot"  # owns the default token, and may write to every repository
ACTIONS_BOT = "github-actions[bot]"
BODY_CHARACTERS_MAX = 65_536
TOKEN_LIFE_S = 3600


def new_token() -> str:
    return f"ghp_{secrets.token_hex(18)}"


class World:
    def __init__(self, url: str, storage_url: str) -> None:
        self.url = url
        self.storage_url = storage_url
        self.ahead_s = 0.0
        self.lock = threading.RLock()
        # As on GitHub, ids do not fit in 32 bits and cannot be mistaken for issue numbers.
        self.ids = itertools.count(5_000_000_001)
        self.users: dict[str, User] = {}
        self.repositories: dict[str, Repository] = {}
        self.apps: list[App] = []
        self.narrowed: dict[str, Caller] = {}  # by token
        self.stored: dict[str, tuple[str, Reply]] = {}  # by path: until when, and what

    def now(self, plus_s: float = 0) -> str:
        """To the second, as on GitHub. The texts sort as the times do."""
        at = datetime.now(UTC) + timedelta(seconds=self.ahead_s + plus_s)
        return at.strftime("%Y-%m-%dT%H:%M:%SZ")

    def token_expiry(self) -> str:
        return self.now(TOKEN_LIFE_S)

    def installation_token(self, app_id: int, caller: Caller) -> str:
        """In the long form: `ghs_`, the App's id, and a JWT that means nothing to its holder."""
        claims = f'{{"jti":"{secrets.token_hex(96)}"}}'.encode()
        parts = b'{"alg":"ES256","typ":"JWT"}', claims, secrets.token_bytes(64)
        encoded = (base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)
        return self.admit(f"ghs_{app_id}_{'.'.join(encoded)}", caller)

    def admit(self, token: str, caller: Caller) -> str:
        with self.lock:
            self.narrowed[token] = caller
        return token

    def user(self, login: str) -> User:
        """The account with this login, which is made when it is first named."""
        with self.lock:
            key = login.casefold()
            if key not in self.users:
                self.users[key] = User(next(self.ids), login, new_token())
            return self.users[key]

    def authenticate(self, token: str) -> Caller:
        with self.lock:
            caller = self.narrowed.get(token)
            if caller and (not caller.installed or self.now() < caller.installed.expires_at):
                return caller
            for user in self.users.values():
                if user.token == token:
                    return Caller(user.login)
        raise RefusalError(401, "Bad credentials")

    def visible_repository(self, full_name: str, caller: Caller) -> Repository | None:
        repository = self.repositories.get(full_name.casefold())
        return repository if repository and caller.holds(repository, "read") else None

    def new_comment(self, body: str, by: str) -> Comment:
        check_comment(body)
        with self.lock:
            at = self.now()
            return Comment(next(self.ids), self.user(by).login, body, at, at)


def check_comment(body: str) -> None:
    if not body.strip():
        raise RefusalError(422, "Body cannot be blank")
    check_length("IssueComment", "body", body, BODY_CHARACTERS_MAX)
