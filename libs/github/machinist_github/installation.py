"""An App's installation tokens: each for one repository, and for no more than its holder needs."""

import asyncio
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from msgspec import Struct

from machinist_events.faults import FaultError
from machinist_github.errors import NO_SUCH_APP, GitHubError
from machinist_github.transport import Transport, paced_by

type Rights = Literal["clone", "read", "write"]

_CLONE = frozendict(contents="read")
_READ = _CLONE | dict.fromkeys(("issues", "pull_requests", "checks", "statuses", "actions"), "read")
_WRITE = _READ | dict.fromkeys(("contents", "issues", "pull_requests", "workflows"), "write")
PERMISSIONS: frozendict[Rights, Mapping[str, str]] = frozendict(
    {"clone": _CLONE, "read": _READ, "write": _WRITE}
)
_RENEW_EARLY_S = 600


class _Account(Struct, frozen=True):
    login: str = ""  # an enterprise has none


class _Installation(Struct, frozen=True):
    id: int
    permissions: dict[str, str] = {}
    account: _Account | None = None

    @property
    def owner(self) -> str:
        return self.account.login.lower() if self.account else ""


class _Minted(Struct, frozen=True):
    token: str
    expires_at: datetime


class InstallationToken:
    """For `owner/name`, or for a bare `owner`, whose token can only list the repositories."""

    remedy = "Check that the App is still installed, and not suspended."
    expires = True

    def __init__(self, app: Transport, scope: str, wanted: Mapping[str, str]) -> None:
        self.scope = scope
        self._app = app
        self._wanted = wanted
        self._minting = asyncio.Lock()
        self._token = ""
        self._renew_at = 0.0

    async def token(self, refused: str | None = None) -> str:
        async with self._minting:
            if self._token == refused or self._renew_at <= time.time():
                with paced_by(None):  # others wait for this lock, and may be in more of a hurry
                    minted = await self._mint()
                expiry = minted.expires_at.timestamp()
                self._token = minted.token
                self._renew_at = expiry - min(_RENEW_EARLY_S, (expiry - time.time()) / 2)
            return self._token

    async def _mint(self) -> _Minted:
        """The installation is looked up each time, because its owner can change or replace it."""
        name = self.scope.partition("/")[2]
        try:
            installation = await (self._on_repository() if name else self._on_owner())
            narrowed = {"permissions": _within(self._wanted, installation.permissions)}
            path = f"/app/installations/{installation.id}/access_tokens"
            body = narrowed | {"repositories": [name]} if name else narrowed
            return await self._app.ask(path, body, _Minted)
        except GitHubError as error:
            if error.status in (404, 422) and error.message != NO_SUCH_APP:
                raise self._not_installed() from error
            # Without its status, which callers would take for news of their own issue or label.
            raise FaultError(
                error.fault.cause, error.fault.remedy, kind=error.fault.kind
            ) from error

    async def _on_repository(self) -> _Installation:
        return await self._app.get(f"/repos/{self.scope}/installation", _Installation)

    async def _on_owner(self) -> _Installation:
        installations = await self._app.pages("/app/installations", list[_Installation])
        found = next((each for each in installations if each.owner == self.scope.lower()), None)
        if not found:
            raise self._not_installed()
        if found.permissions.get("contents") != "write":
            raise FaultError(
                f"The GitHub App may not write to the repositories of {self.scope}",
                "Give it the permission Contents: read and write, and accept that for the owner.",
            )
        return found

    def _not_installed(self) -> FaultError:
        return FaultError(
            f"The GitHub App is not installed on {self.scope}",
            "Check the name, and install the App there from its settings page.",
        )


def _within(wanted: Mapping[str, str], granted: Mapping[str, str]) -> dict[str, str]:
    """Every App may read metadata. Naming it keeps the set from being empty, and so unnarrowed."""
    return {"metadata": "read"} | {
        name: "read" if granted[name] == "read" else level
        for name, level in wanted.items()
        if name in granted
    }
