"""One process's standing with GitHub: who we are, and with which rights."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Literal

from machinist_config import settings
from machinist_events.bus import Bus
from machinist_github import shapes
from machinist_github.client import Repository
from machinist_github.token import find_token
from machinist_github.transport import Transport, open_transport

type Rights = Literal["clone", "read", "write"]


class GitHub:
    def __init__(self, transport: Transport, token: str) -> None:
        self._transport = transport
        self._token = token
        self._login: str | None = None

    @property
    def secrets(self) -> list[str]:
        """The lasting credentials that this process holds."""
        return [self._token]

    async def login(self) -> str:
        self._login = self._login or (await self._transport.get("/user", shapes.User)).login
        return self._login

    async def git_token(self, repository: str) -> str | None:
        return self._token

    def repository(self, name: str) -> Repository:
        return Repository(self._transport, name)


@asynccontextmanager
async def open_github(
    config: settings.GitHub,
    rights: Rights,
    on_pause: Callable[[str], None],
    bus: Bus | None = None,
    token: str | None = None,
) -> AsyncIterator[GitHub]:
    token = token or find_token(config.api_url)
    async with open_transport(config, token, on_pause) as transport:
        yield GitHub(transport, token)
