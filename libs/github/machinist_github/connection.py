"""What all of a process's requests share, whichever task makes them and whichever token they bear.

That is one pool of sockets, one pause, one queue of writes and one memory of ETags.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import certifi
import httpx
from githubkit import GitHub

from machinist_config import settings
from machinist_events.faults import FaultError
from machinist_events.pause import Pause
from machinist_github.errors import unreachable
from machinist_github.memory import Memory
from machinist_github.telemetry import observed

ANSWER_BYTES_MAX = 64 * 2**20  # a page of the longest comments that GitHub takes is under half
_SILENCE_S_MAX = 30
_EXCHANGE_S_MAX = 300


class Connection:
    def __init__(self, client: httpx.AsyncClient, config: settings.GitHub, pause: Pause) -> None:
        self.config = config
        self.pause = pause
        self.memory = Memory()
        self._client = client
        self._next_write_at = 0.0
        self._writing = asyncio.Lock()
        self._writer: object = None

    def request(self, method: str, url: str, body: object = None) -> httpx.Request:
        version = {"X-GitHub-Api-Version": self.config.api_version}
        return self._client.build_request(method, url, json=body, headers=version)

    async def exchange(self, request: httpx.Request, tail_bytes: int | None) -> httpx.Response:
        """With `tail_bytes`, only that much of the end of a successful answer is kept."""
        await self.pause.wait()
        return await observed(request, self.config.api_url, self._exchange(request, tail_bytes))

    async def _exchange(self, request: httpx.Request, tail_bytes: int | None) -> httpx.Response:
        try:
            async with (
                asyncio.timeout(_EXCHANGE_S_MAX),
                aclosing(await self._client.send(request, stream=True)) as response,
            ):
                if response.is_success and tail_bytes is not None:
                    tail = await _tail(response, tail_bytes)
                    return httpx.Response(response.status_code, content=tail, request=request)
                return await _whole(response)
        except (httpx.RequestError, OSError) as error:
            raise unreachable(request.url, error) from error

    @asynccontextmanager
    async def turn_to_write(self) -> AsyncIterator[None]:
        if self._writer is asyncio.current_task():
            yield
            return
        async with self._writing:
            await asyncio.sleep(self._next_write_at - time.monotonic())
            self._writer = asyncio.current_task()
            try:
                yield
            finally:
                self._writer = None
                self._next_write_at = time.monotonic() + self.config.write_interval


async def _whole(response: httpx.Response) -> httpx.Response:
    """The answer, unpacked, unless that would be larger than any of GitHub's."""
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > ANSWER_BYTES_MAX:
            raise FaultError(
                f"The answer to {response.url.path} is over the limit of "
                f"{ANSWER_BYTES_MAX:,} bytes",
                "Check that github.api_url is the API's address.",
            )
    headers = response.headers.copy()
    headers.pop("content-encoding", None)
    whole = httpx.Response(
        response.status_code, headers=headers, content=bytes(content), request=response.request
    )
    whole.next_request = response.next_request
    return whole


async def _tail(response: httpx.Response, bytes_max: int) -> bytes:
    tail = bytearray()
    async for chunk in response.aiter_bytes():
        tail += chunk
        del tail[: max(len(tail) - bytes_max, 0)]
    return bytes(tail)


@asynccontextmanager
async def open_connection(config: settings.GitHub, pause: Pause) -> AsyncIterator[Connection]:
    authorities = ssl.create_default_context()  # the system's, or those that SSL_CERT_FILE names
    authorities.load_verify_locations(certifi.where())
    kit = GitHub(
        base_url=config.api_url,
        user_agent="machinist",
        timeout=_SILENCE_S_MAX,
        ssl_verify=authorities,
        http_cache=False,  # unbounded, and shared by the whole process
        follow_redirects=False,  # it would turn a POST into a GET
    )
    async with AsyncExitStack() as stack:
        try:
            # `async with kit` would share the client only with tasks that start inside the block.
            client = await stack.enter_async_context(kit.get_async_client())
        except (ValueError, ImportError, httpx.InvalidURL) as error:
            raise FaultError(
                "A proxy variable holds something other than an HTTP proxy's URL",
                "Correct HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or NO_PROXY.",
            ) from error
        yield Connection(client, config, pause)
