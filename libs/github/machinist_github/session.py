"""One process's standing with GitHub: who we are, and with which rights."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

from msgspec import Struct

from machinist_config import settings
from machinist_events.bus import Bus
from machinist_events.pause import Pause
from machinist_github import shapes
from machinist_github.client import Repository
from machinist_github.connection import Connection, open_connection
from machinist_github.errors import GitHubError
from machinist_github.installation import PERMISSIONS, InstallationToken
from machinist_github.installation import Rights as Rights
from machinist_github.token import FixedToken, find_token
from machinist_github.transport import Transport
lazy from machinist_github.app_key import AppKey


class GitHub(ABC):
    secrets: list[str]  # the lasting credentials that this process holds
    is_personal = False  # known once `login` has answered
    _login: str | None = None

    async def login(self) -> str:
        self._login = self._login or await self._identify()
        return self._login

    async def git_token(self, repository: str, refused: str | None = None) -> str | None:
        """An App replaces the token that git was `refused` with."""
        return await self._api(repository).credential.token(refused)

    def repository(self, name: str) -> Repository:
        return Repository(self._api(name), name)

    async def repositories_of(self, owner: str) -> list[str]:
        """The full names of the owner's unarchived repositories that we may write to."""
        await self.login()
        api, kind = self._api(owner), list[shapes.Repository]
        if self.is_personal:
            seen = await api.pages("/user/repos", kind)
            covered = [each for each in seen if not each.permissions or each.permissions.push]
        else:  # `permissions` tells of a user's role, and so nothing of an installation
            covered = await api.pages("/installation/repositories", kind, within="repositories")
        names = {each.full_name for each in covered if not each.archived}
        return sorted(name for name in names if name.lower().startswith(f"{owner.lower()}/"))

    @abstractmethod
    def _api(self, scope: str) -> Transport:
        """For the calls about `owner/name`, or about a bare `owner`."""

    @abstractmethod
    async def _identify(self) -> str: ...


class _WithToken(GitHub):
    def __init__(self, connection: Connection, token: str | None) -> None:
        self.secrets = [token] if token else []
        self._transport = Transport(connection, FixedToken(token))

    def _api(self, scope: str) -> Transport:
        return self._transport

    async def _identify(self) -> str:
        try:
            user = await self._transport.get("/user", shapes.User)
        except GitHubError as error:
            if error.status == 403 and "integration" in error.message:
                return await self._identify_bot()
            raise
        self.is_personal = True
        return user.login

    async def _identify_bot(self) -> str:
        """The token is Actions' own, unless a workflow has minted it from some other App."""
        login = "github-actions"
        try:
            login = (await self._transport.graphql("query { viewer { login } }"))["viewer"]["login"]
        except GitHubError as error:
            if error.fault.kind == "transient":
                raise
        return f"{login.removesuffix('[bot]')}[bot]"


class _AsApp(GitHub):
    def __init__(self, connection: Connection, key: AppKey, rights: Rights) -> None:
        self.secrets = [key.pem]
        self._connection = connection
        self._rights = rights
        self._app = Transport(connection, key)
        self._installed: dict[str, Transport] = {}

    def _api(self, scope: str) -> Transport:
        if (key := scope.lower()) not in self._installed:
            wanted = PERMISSIONS[self._rights] if "/" in scope else {}
            token = InstallationToken(self._app, scope, wanted)
            self._installed[key] = Transport(self._connection, token)
        return self._installed[key]

    async def _identify(self) -> str:
        return f"{(await self._app.get('/app', _App)).slug}[bot]"


class _App(Struct, frozen=True):
    slug: str


@asynccontextmanager
async def open_github(
    config: settings.GitHub,
    rights: Rights,
    on_pause: Callable[[str], None],
    bus: Bus | None = None,
    token: str | None = None,
) -> AsyncIterator[GitHub]:
    """Sign in with `token` if it is given, else as the configured App, else as the user."""
    pause = Pause(lambda s: on_pause(f"GitHub's rate limit is reached: pausing for {s:.0f} s."))
    async with open_connection(config, pause) as connection:
        github: GitHub
        file = config.private_key_file
        if file and rights == "clone" and not file.exists():
            file = None  # a worker may share the settings without being trusted with the key
        if not token and config.app_id is not None and file:
            key = AppKey(config.app_id, file)
            github, holder = _AsApp(connection, key, rights), key.app_id
        else:
            token = token or find_token(config.api_url, required=rights != "clone")
            github, holder = _WithToken(connection, token), token or ""
        # A worker only clones, and its NATS user may be kept out of the bucket.
        name = f"{config.api_url.rstrip('/')} {holder}"
        async with pause.shared(bus, name) if bus and rights != "clone" else nullcontext():
            yield github
