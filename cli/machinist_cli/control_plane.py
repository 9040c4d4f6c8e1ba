"""The command line's side of a control plane's HTTP API."""

import ssl
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
lazy import httpx

from machinist_cli.home import Home
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef

_TIMEOUT_S = 600  # a submission may have to clone the repository first
_DAMAGED = 500  # what may pass by itself is a 503


def token_file(home: Home) -> Path:
    return home.settings.server.worker_token_file or home.path / "server/worker.token"


def url_file(home: Home) -> Path:
    """Where this home's server last listened, since `--listen` can differ from the settings."""
    return home.path / "server/url"


def is_remote(home: Home) -> bool:
    """Whether the control plane is another home's. Ours can be read with no server alive."""
    plane = home.settings.control_plane
    if plane.url is None:
        return False
    is_here = urlsplit(plane.url).hostname in ("127.0.0.1", "localhost", "::1")
    has_log = home.settings.nats.url or (home.path / "nats").exists()
    return not (is_here and has_log and plane.token_file in (None, token_file(home)))


def require_local(home: Home) -> Home:
    if is_remote(home) and not home.settings.nats.url:
        raise FaultError(
            "This home only talks to a control plane, and holds no logs",
            "Run this where the orchestrator runs.",
        )
    return home


def path_of(issue: IssueRef) -> str:
    return f"issues/{issue.repository}/{issue.number}"


@dataclass(frozen=True)
class ControlPlane:
    home: Home

    async def get[T](self, path: str, kind: type[T]) -> T:
        return self._decode(await self.call("GET", path), kind)

    async def post[T](self, path: str, kind: type[T], body: Any = None) -> T:
        return self._decode(await self.call("POST", path, body), kind)

    async def call(self, method: str, path: str, body: Any = None) -> bytes:
        is_secure = "https:" in (url := self._url())
        try:
            async with httpx.AsyncClient(
                timeout=_TIMEOUT_S, trust_env=is_secure, verify=_authorities(is_secure)
            ) as client:
                response = await client.request(
                    method, f"{url}/api/v1/{path}", json=body, headers=self._authorization()
                )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise FaultError(
                f"Cannot reach the control plane at {url} ({error})",
                "Start it with `machinist start`, or correct control_plane.url.",
                kind="transient",
            ) from error
        if response.is_success:
            return response.content
        cause, _, remedy = self._decode(response.content, _Problem).detail.partition(". ")
        is_lasting = response.is_client_error or response.status_code == _DAMAGED
        raise FaultError(cause, remedy, kind="permanent" if is_lasting else "transient")

    def _url(self) -> str:
        settings, noted = self.home.settings, url_file(self.home)
        local = noted.read_text() if noted.exists() else f"http://{settings.server.listen}"
        return (settings.control_plane.url or local).rstrip("/")

    def _authorization(self) -> dict[str, str]:
        file = self.home.settings.control_plane.token_file or token_file(self.home)
        if not file.exists():
            raise FaultError(
                f"There is no API token at {file}",
                "Start a server with `machinist start`, or set control_plane.token_file.",
            )
        return {"Authorization": f"Bearer {file.read_text(encoding='utf-8-sig').strip()}"}

    def _decode[T](self, data: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.DecodeError as error:
            raise FaultError(
                f"What answers at {self._url()} is not a working control plane",
                "Check its log and control_plane.url.",
                kind="transient",
            ) from error


@cache
def _authorities(trust_env: bool) -> ssl.SSLContext:
    """Reading them takes longer than a call, and `export` makes one for each blob."""
    return httpx.create_ssl_context(trust_env=trust_env)


class _Problem(msgspec.Struct):
    detail: str
