"""Who is calling. A user is limited by their role, and a narrowed token by its grant as well.

Whatever its grant, a token can read a public repository.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from machinist_testkit.github.records import Role
from machinist_testkit.github.wire import RefusalError

if TYPE_CHECKING:
    from machinist_testkit.github.repository import Repository

type Level = Literal["read", "write"]
type Permissions = Mapping[str, Level]

USUAL_PERMISSIONS: frozendict[str, Level] = frozendict(
    actions="read",
    checks="read",
    contents="write",
    issues="write",
    metadata="read",
    pull_requests="write",
    statuses="read",
)


def includes(permissions: Permissions, name: str, level: Level) -> bool:
    return permissions.get(name) in (level, "write") or (name, level) == ("metadata", "read")


class Installed(Struct, frozen=True):
    """Where an installation token works, and until when."""

    owner: str
    names: frozenset[str] | None  # in lower case; None is every repository of the owner
    expires_at: str

    def covers(self, repository: Repository) -> bool:
        is_named = self.names is None or repository.name.casefold() in self.names
        return is_named and repository.owner == self.owner


class Caller(Struct, frozen=True):
    login: str | None = None
    permissions: Permissions | None = None  # None is all that the user's role allows
    installed: Installed | None = None

    def signed_in(self) -> str:
        if self.login is None:
            raise RefusalError(401, "Requires authentication")
        return self.login

    def holds(self, repository: Repository, role: Role) -> bool:
        if self.installed:
            return self.installed.covers(repository) or repository.allows(None, role)
        return repository.allows(self.login, role)

    def may(self, repository: Repository, permission: str, level: Level) -> bool:
        if self.permissions is None or (level == "read" and not repository.private):
            return True
        is_covered = self.installed is None or self.installed.covers(repository)
        return is_covered and includes(self.permissions, permission, level)

    def check(self, repository: Repository, permission: str, level: Level) -> None:
        if not self.may(repository, permission, level):
            raise self.shut_out({"x-accepted-github-permissions": f"{permission}={level}"})

    def shut_out(self, headers: Mapping[str, str] = frozendict()) -> RefusalError:
        holder = "integration" if self.installed else "personal access token"
        return RefusalError(403, f"Resource not accessible by {holder}", headers)
