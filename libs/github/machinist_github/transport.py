"""Requests to GitHub: paced, conditional, and paused together under a rate limit.

Reads are retried. A write whose outcome is unknown is not: its caller must look first.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any
from urllib.parse import urlsplit

import httpx
import msgspec
from githubkit import GitHub
from githubkit.exception import RequestError, RequestFailed

from machinist_config import settings
from machinist_events.faults import FaultError
from machinist_github.errors import GitHubError, pause_asked_s, unreachable

_TIMEOUT_S = 30
_READ_BACK_OFFS_S = (0.5, 1, 2, 4)
_PAUSES_MAX = 50
_REMEMBERED_MAX = 256
_PAGES_MAX = 100
_PAGE_SIZE = 100
_CHECK_URL = "Check that github.api_url is the API's address."


class Transport:
    def __init__(
        self, kit: GitHub[Any], config: settings.GitHub, on_pause: Callable[[str], None]
    ) -> None:
        self._kit = kit
        self._config = config
        self._on_pause = on_pause
        self._paused_until = 0.0
        self._next_write_at = 0.0
        self._writing = asyncio.Lock()
        self._remembered: dict[str, httpx.Response] = {}

    async def get[T](self, path: str, kind: type[T]) -> T:
        return _decode(await self._read(path), kind)

    async def pages[T](self, path: str, kind: type[list[T]]) -> list[T]:
        items: list[T] = []
        url = f"{path}{'&' if '?' in path else '?'}per_page={_PAGE_SIZE}"
        for _ in range(_PAGES_MAX):
            response = await self._read(url)
            items += (page := _decode(response, kind))
            if len(page) == _PAGE_SIZE:
                self._remembered.pop(url, None)  # its ETag would not tell of a new page after it
            if not (following := response.links.get("next")):
                return items
            url = following["url"]
            if urlsplit(url).netloc != response.url.netloc.decode():
                raise FaultError(f"GitHub's next page is on another host: {url}", _CHECK_URL)
        raise FaultError(f"{path} has over {_PAGES_MAX * _PAGE_SIZE:,} items", "Use a fresh issue.")

    async def write[T](self, method: str, path: str, body: object, kind: type[T]) -> T:
        return _decode(await self._send(method, path, body, writes=True), kind)

    async def graphql(self, document: str, **variables: object) -> Any:
        base = self._config.api_url.rstrip("/")
        url = f"{base.removesuffix('/v3')}/graphql"
        body = {"query": document, "variables": variables}
        response = await self._send("POST", url, body, writes=document.startswith("mutation"))
        answer = _decode(response, dict[str, Any])
        if answer.get("errors"):
            raise GitHubError(response)
        return answer["data"]

    async def _read(self, url: str) -> httpx.Response:
        known = self._remembered.pop(url, None)
        headers = {"If-None-Match": known.headers["etag"]} if known else {}
        response = await self._send("GET", url, None, writes=False, headers=headers)
        if known and response.status_code == httpx.codes.NOT_MODIFIED:
            response = known
        if "etag" in response.headers:
            self._remembered[url] = response
            if len(self._remembered) > _REMEMBERED_MAX:
                del self._remembered[next(iter(self._remembered))]
        return response

    async def _send(
        self, method: str, url: str, body: object, *, writes: bool, headers: Any = None
    ) -> httpx.Response:
        back_offs_s = iter(() if writes else _READ_BACK_OFFS_S)
        for _ in range(_PAUSES_MAX):
            try:
                async with self._paced() if writes else nullcontext():
                    response = await self._once(method, url, body, headers or {})
                if pause_s := pause_asked_s(response):
                    self._pause(pause_s)
                elif response.is_success or response.status_code == httpx.codes.NOT_MODIFIED:
                    return response
                else:
                    raise GitHubError(response)
            except FaultError as error:
                if error.fault.kind != "transient" or not (wait_s := next(back_offs_s, 0)):
                    raise
                await asyncio.sleep(wait_s)
        raise FaultError("GitHub's rate limit does not lift", "Wait.", kind="limit", pause_s=600)

    async def _once(self, method: str, url: str, body: object, headers: Any) -> httpx.Response:
        while (wait_s := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        headers = {"X-GitHub-Api-Version": self._config.api_version, **headers}
        try:
            return (await self._kit.arequest(method, url, json=body, headers=headers)).raw_response
        except RequestFailed as error:
            return error.response.raw_response
        except RequestError as error:
            raise unreachable(self._config.api_url, error.exc) from error

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        async with self._writing:
            await asyncio.sleep(self._next_write_at - time.monotonic())
            try:
                yield
            finally:
                self._next_write_at = time.monotonic() + self._config.write_interval

    def _pause(self, pause_s: float) -> None:
        if self._paused_until <= time.monotonic():
            self._on_pause(f"GitHub's rate limit is reached: pausing for {pause_s:.0f} s.")
        self._paused_until = max(self._paused_until, time.monotonic() + pause_s)


def _decode[T](response: httpx.Response, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content or b"null", type=kind)
    except msgspec.DecodeError as error:
        raise FaultError(
            f"The answer to {response.url.path} is not GitHub's ({error})", _CHECK_URL
        ) from error


@asynccontextmanager
async def open_transport(
    config: settings.GitHub, token: str, on_pause: Callable[[str], None]
) -> AsyncIterator[Transport]:
    """githubkit keeps its connections for the tasks that start inside this block."""
    kit = GitHub(
        token,
        base_url=config.api_url,
        user_agent="machinist",
        timeout=_TIMEOUT_S,
        auto_retry=False,  # it would repeat a POST
        http_cache=False,  # unbounded, and shared by the whole process
        follow_redirects=False,  # it would turn a POST into a GET
    )
    async with kit:
        yield Transport(kit, config, on_pause)
