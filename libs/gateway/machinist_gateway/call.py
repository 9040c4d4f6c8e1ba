"""One call to a vendor. The real key goes out, and never comes back in."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
import h11
import msgspec
from yarl import URL

from machinist_events.faults import Fault
from machinist_gateway import diagnosis
from machinist_gateway.credentials import Scrubber
from machinist_gateway.inference import Json
from machinist_gateway.meter import Meter
from machinist_gateway.permit import Upstream
from machinist_gateway.uplink import Uplink
from machinist_gateway.wire import Headers, RefusedError, Wire, end_to_end, gather

BODY_MAX_BYTES = 32 * 1024 * 1024

# An agent sleeps for as long as it is told to. A longer wait is for the orchestrator to share out.
_AGENT_WAIT_MAX_S = 10
_ENCODING = (b"content-length", b"content-encoding", b"accept-encoding")
_IDENTITY = (b"authorization", b"x-api-key", b"api-key", b"cookie")
_ACCOUNT = (b"openai-organization", b"openai-project")
NO_RETRY = (b"x-should-retry", b"false")


class Call:
    """Leaves its cost and its fault behind, however it ends."""

    def __init__(self, upstream: Upstream, client: Wire, body: Json) -> None:
        self._body = msgspec.json.encode(body)
        self._is_streamed = bool(body.get("stream"))
        self.meter = Meter(len(self._body))
        self.is_billed = True
        self.status: int | None = None
        self.fault: Fault | None = None
        self._upstream = upstream
        self._client = client
        self._scrub = Scrubber(
            value.removeprefix("Bearer ")
            for name, value in upstream.headers.items()
            if name.lower().encode() in _IDENTITY
        )

    async def make(self, uplink: Uplink, url: URL, request: h11.Request) -> None:
        headers = self._headers(request)
        try:
            async with uplink.request("POST", url, headers, self._body) as response:
                self.status = response.status
                await self._relay(response)
        except aiohttp.ClientError as error:
            self.fault = self._explain(error)
            raise RefusedError(502, self.fault.cause) from error

    def _headers(self, request: h11.Request) -> dict[str, str]:
        passed = end_to_end(request.headers, *_ENCODING, *_IDENTITY, *_ACCOUNT)
        theirs = {name.decode(): value.decode("latin-1") for name, value in passed}
        ours = {name.lower(): value for name, value in self._upstream.headers.items()}
        if "anthropic-beta" in ours and "anthropic-beta" in theirs:
            betas = f"{ours['anthropic-beta']},{theirs['anthropic-beta']}".split(",")
            ours["anthropic-beta"] = ",".join(dict.fromkeys(map(str.strip, betas)))
        return theirs | ours | {"content-type": "application/json"}

    def _explain(self, error: aiohttp.ClientError) -> Fault:
        """In our own words: the error's may quote a proxy's password."""
        unsent = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
        self.is_billed &= not isinstance(error, unsent | aiohttp.ClientHttpProxyError)
        match error:
            case aiohttp.ClientConnectorCertificateError():
                return diagnosis.untrusted(self._upstream)
            case aiohttp.ClientHttpProxyError(status=status):
                what = f"is behind a proxy that answered {status}"
            case aiohttp.ClientConnectorError(host=host, port=port):
                what = f"cannot be reached through {host}:{port}"
            case aiohttp.ServerTimeoutError():
                what = "fell silent"
            case _:
                what = "broke off its reply"
        return diagnosis.outage(self._upstream, what)

    async def _relay(self, response: aiohttp.ClientResponse) -> None:
        headers = self._scrub.headers(end_to_end(response.raw_headers, *_ENCODING, b"location"))
        if response.status != 200:
            self.is_billed = False
            await self._relay_failure(response, headers)
        elif not self._is_streamed or response.content_type == "application/json":
            body = self._scrub.content(await gather(response.content.iter_any(), BODY_MAX_BYTES))
            self.meter.read_whole(body)
            self._judge(200, headers, self.meter.error)
            await self._client.reply(b"POST", 200, headers, body)
        else:
            await self._client.start(200, headers)
            await self._client.finish(self._events(response, headers))

    async def _events(
        self, response: aiohttp.ClientResponse, headers: Headers
    ) -> AsyncIterator[bytes]:
        """Each line as soon as it is whole, so that a key cannot slip out in two halves."""
        pending = bytearray()
        async for chunk in response.content.iter_any():
            end = chunk.rfind(b"\n") + 1
            if end:
                yield self._read(bytes(pending) + chunk[:end], headers)
                pending.clear()
            pending += chunk[end:]
            if len(pending) > BODY_MAX_BYTES:
                raise aiohttp.ClientPayloadError
        yield self._read(bytes(pending), headers)
        if not (self.fault or self.meter.is_complete):
            self.fault = diagnosis.outage(self._upstream, "ended its reply early")

    def _read(self, lines: bytes, headers: Headers) -> bytes:
        lines = self._scrub.content(lines)
        self.meter.read_lines(lines)
        self._judge(200, headers, self.meter.error)
        return lines

    async def _relay_failure(self, response: aiohttp.ClientResponse, headers: Headers) -> None:
        body = self._scrub.error(await gather(response.content.iter_any(), BODY_MAX_BYTES))
        error: object = body.decode(errors="replace")
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            error = msgspec.json.decode(body)["error"]
        self._judge(response.status, headers, error)
        if response.status == 401 or response.status < 400:
            raise RefusedError(max(response.status, 400), str(self.fault))
        if self.fault and self.fault.pause_s > _AGENT_WAIT_MAX_S:
            headers = [*end_to_end(headers, b"retry-after", NO_RETRY[0]), NO_RETRY]
        await self._client.reply(b"POST", response.status, headers, body)

    def _judge(self, status: int, headers: Headers, error: object) -> None:
        if status != 200 or error:
            named = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}
            self.fault = diagnosis.diagnose(self._upstream, status, named, error, time.time())
