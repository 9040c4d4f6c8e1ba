"""Requests to GitHub under one credential: paced, conditional, and paused under a rate limit.

Reads are retried. A write whose outcome is unknown is not: its caller must look first.
"""

import asyncio
from collections.abc import Awaitable, Callable, Container, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

import httpx
import msgspec

from machinist_events.faults import FaultError
from machinist_github.connection import Connection
from machinist_github.errors import GitHubError, pause_asked_s, rejects_credential
from machinist_github.token import Credential, FixedToken

type Pace = Callable[[], Awaitable[object]]

_READ_BACK_OFFS_S = (0.5, 1, 2, 4)
_PAUSES_MAX = 50
_PAGES_MAX = 100
_PAGE_SIZE = 100
_LIST_BYTES_MAX = 256 * 2**20
_REDIRECTS = (httpx.codes.FOUND, httpx.codes.SEE_OTHER, httpx.codes.TEMPORARY_REDIRECT)
_CHECK_URL = "Check that github.api_url is the API's address."
_pace: ContextVar[Pace | None] = ContextVar("pace", default=None)


@contextmanager
def paced_by(pace: Pace | None) -> Iterator[None]:
    """Await `pace` before each read that this block sends, itself or in a task that it starts."""
    with _pace.set(pace):
        yield


class Transport:
    def __init__(self, connection: Connection, credential: Credential) -> None:
        self.credential = credential
        self._connection = connection

    async def get[T](self, path: str, kind: type[T]) -> T:
        return _decode(await self._read(path), kind)

    async def pages[T](self, path: str, kind: type[list[T]], within: str = "") -> list[T]:
        """`within` names the field that holds the list, where a page is an object."""
        items: list[T] = []
        room_bytes = _LIST_BYTES_MAX
        url = first = f"{path}{'&' if '?' in path else '?'}per_page={_PAGE_SIZE}"
        for number in range(1, _PAGES_MAX + 1):
            response = await self._read(url)
            if (room_bytes := room_bytes - len(response.content)) < 0:
                break
            items += (page := _decode(response, kind, within))
            if following := response.links.get("next"):
                url = following["url"]
                if httpx.URL(url).netloc != response.url.netloc:
                    raise FaultError(f"GitHub's next page is on another host: {url}", _CHECK_URL)
            elif len(page) == _PAGE_SIZE:
                url = f"{first}&page={number + 1}"  # a full page's ETag hides a new one after it
            else:
                return items
        raise FaultError(
            f"{path} reaches the limit of {_PAGES_MAX * _PAGE_SIZE:,} items "
            f"or {_LIST_BYTES_MAX:,} bytes",
            "Use a fresh issue, or a token that covers fewer repositories.",
        )

    async def download(self, path: str, bytes_max: int) -> bytes:
        """The end of a file, which GitHub may keep on a host that must not see our token."""
        response = await self._fetch(path, bytes_max, expects=_REDIRECTS)
        if elsewhere := response.next_request:
            anonymous = Transport(self._connection, FixedToken(None))
            with paced_by(None):
                response = await anonymous._fetch(str(elsewhere.url), bytes_max)
        return response.content

    async def write[T](self, method: str, path: str, body: object, kind: type[T]) -> T:
        request = self._connection.request(method, path, body)
        return _decode(await self._send(request, writes=True), kind)

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Wait for the turn to write, so that what is read in the block is fresh for its write."""
        return self._connection.turn_to_write()

    async def ask[T](self, path: str, body: object, kind: type[T]) -> T:
        """A POST that is as safe to repeat as a read."""
        return _decode(await self._send(self._connection.request("POST", path, body)), kind)

    async def graphql(self, document: str, **variables: object) -> Any:
        url = f"{self._connection.config.api_url.rstrip('/').removesuffix('/v3')}/graphql"
        request = self._connection.request("POST", url, {"query": document, "variables": variables})
        response = await self._send(request, writes=document.startswith("mutation"))
        answer = _decode(response, dict[str, Any])
        if answer.get("errors"):
            raise GitHubError(response)
        return answer["data"]

    async def _read(self, url: str) -> httpx.Response:
        request = self._connection.request("GET", url)
        key = f"{self.credential.scope} {url}"
        if known := self._connection.memory.recall(key):
            request.headers["If-None-Match"] = known.etag
        response = await self._send(request, expects=[httpx.codes.NOT_MODIFIED] if known else [])
        if known and not response.is_success:
            return known.as_answer_to(request)
        self._connection.memory.keep(key, response)
        return response

    async def _fetch(
        self, url: str, tail_bytes: int, expects: Container[int] = ()
    ) -> httpx.Response:
        request = self._connection.request("GET", url)
        request.headers["Accept-Encoding"] = "identity"  # a packed chunk can unpack to any size
        return await self._send(request, expects=expects, tail_bytes=tail_bytes)

    async def _send(
        self,
        request: httpx.Request,
        *,
        writes: bool = False,
        expects: Container[int] = (),
        tail_bytes: int | None = None,
    ) -> httpx.Response:
        """An answer that is a success, or has a status that the caller expects."""
        back_offs_s = iter(() if writes else _READ_BACK_OFFS_S)
        refused = None
        for _ in range(_PAUSES_MAX):
            if token := await self.credential.token(refused):
                request.headers["Authorization"] = f"Bearer {token}"
            try:
                response = await self._once(request, writes, tail_bytes)
                if pause_s := pause_asked_s(response):
                    await self._connection.pause.hold(pause_s)
                elif response.is_success or response.status_code in expects:
                    return response
                elif not rejects_credential(response):
                    raise GitHubError(response)
                elif self.credential.expires and not refused:
                    refused = token
                else:
                    raise GitHubError(response, self.credential.remedy)
            except FaultError as error:
                if error.fault.kind != "transient" or not (wait_s := next(back_offs_s, 0)):
                    raise
                await asyncio.sleep(wait_s)
        raise FaultError("GitHub's rate limit does not lift", "Wait.", kind="limit", pause_s=600)

    async def _once(
        self, request: httpx.Request, writes: bool, tail_bytes: int | None
    ) -> httpx.Response:
        if writes:
            async with self._connection.turn_to_write():
                return await self._connection.exchange(request, tail_bytes)
        if pace := _pace.get():
            await pace()
        return await self._connection.exchange(request, tail_bytes)


def _decode[T](response: httpx.Response, kind: type[T], within: str = "") -> T:
    content: bytes | msgspec.Raw = response.content or b"null"
    try:
        if within:
            content = msgspec.json.decode(content, type=dict[str, msgspec.Raw]).get(within, b"null")
        return msgspec.json.decode(content, type=kind)
    except (ValueError, RecursionError) as error:
        raise FaultError(
            f"The answer to {response.url.path} is not GitHub's ({error})",
            _CHECK_URL,
            kind="transient",
        ) from error
