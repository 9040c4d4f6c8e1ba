"""The model routes: a step's token goes in, the real key goes out, and every call is charged."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
import h11
import msgspec
from yarl import URL

from machinist_events.faults import Fault
from machinist_gateway import diagnosis
from machinist_gateway.credentials import Scrubber
from machinist_gateway.inference import COUNT_TOKENS, ENDPOINTS, PREFIXES, vet
from machinist_gateway.meter import Meter
from machinist_gateway.permit import ModelAccess, Traffic, Upstream, Vendor
from machinist_gateway.uplink import Uplink
from machinist_gateway.wire import Headers, RefusedError, Wire, end_to_end, gather, header

BODY_MAX_BYTES = 32 * 1024 * 1024
CALLS_AT_ONCE_MAX = 4  # the most by which one step can overshoot the allowance

_MODEL_LENGTH_MAX = 200
# The status on which each vendor's agent gives up at once.
_STOP: frozendict[Vendor, int] = frozendict({"anthropic": 402, "openai": 400})
_ENCODING = (b"content-length", b"content-encoding", b"accept-encoding")
_IDENTITY = (b"authorization", b"x-api-key", b"api-key", b"cookie")
_ACCOUNT = (b"openai-organization", b"openai-project")
_JSON = (b"content-type", b"application/json")


@dataclass(frozen=True)
class ModelRoutes:
    session: aiohttp.ClientSession
    uplink: Uplink
    access: ModelAccess | None
    traffic: Traffic
    exhausted: asyncio.Event
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CALLS_AT_ONCE_MAX))

    async def serve(self, vendor: Vendor, client: Wire, request: h11.Request) -> None:
        try:
            await self._serve(vendor, client, request)
        except RefusedError as refusal:
            if client.http.our_state is not h11.SEND_RESPONSE:
                raise
            kind = "api_error" if refusal.status >= 500 else "invalid_request_error"
            body = {"type": "error", "error": {"type": kind, "message": str(refusal)}}
            headers = [_JSON] if refusal.status >= 500 else [_JSON, (b"x-should-retry", b"false")]
            await client.reply(request.method, refusal.status, headers, msgspec.json.encode(body))

    async def _serve(self, vendor: Vendor, client: Wire, request: h11.Request) -> None:
        if self.access is None or not _holds_token(request, self.access.token):
            raise RefusedError(401, "the request does not carry this step's model token.")
        upstream = next((each for each in self.access.upstreams if each.vendor == vendor), None)
        if upstream is None:
            raise RefusedError(403, f"this step has no access to {vendor} models.")
        path, _, query = request.target.decode().partition("?")
        endpoint = path.removeprefix(PREFIXES[vendor])
        if request.method != b"POST" or endpoint not in ENDPOINTS[vendor]:
            raise RefusedError(403, f"only POST to {', '.join(ENDPOINTS[vendor])} is allowed.")
        base = URL(upstream.base_url)
        url = base.with_path(base.path.rstrip("/") + endpoint, keep_query=True)
        url = url.update_query(query) if query == "beta=true" else url
        async with self.slots:
            body = vet(endpoint, await gather(client.chunks(), BODY_MAX_BYTES))
            if self.access.allowance.tokens_left <= 0:
                self.traffic.over_budget = True
                self.exhausted.set()
                raise RefusedError(_STOP[vendor], "the issue has used up its tokens.")
            if isinstance(model := body.get("model"), str):
                self.traffic.model = model[:_MODEL_LENGTH_MAX]
            call = _Call(upstream, client, msgspec.json.encode(body))
            try:
                await call.make(self.session, url, self.uplink.proxy_for_url(url), request)
            finally:
                if endpoint != COUNT_TOKENS:
                    self._settle(call, self.access)

    def _settle(self, call: _Call, access: ModelAccess) -> None:
        if call.is_billed:
            tokens = call.meter.tokens
            self.traffic.tokens += tokens
            access.allowance.tokens_left -= tokens.total
        if call.fault or call.meter.is_complete:
            self.traffic.model_fault = call.fault


def _holds_token(request: h11.Request, token: str) -> bool:
    offered = (header(request, b"x-api-key"), header(request, b"authorization").rpartition(" ")[2])
    return any(secrets.compare_digest(each.encode(), token.encode()) for each in offered)


class _Call:
    """One request to a vendor. It leaves its cost and its fault behind, however it ends."""

    def __init__(self, upstream: Upstream, client: Wire, body: bytes) -> None:
        self.meter = Meter(len(body))
        self.is_billed = True
        self.fault: Fault | None = None
        self._upstream = upstream
        self._client = client
        self._body = body
        self._scrub = Scrubber(
            value.removeprefix("Bearer ")
            for name, value in upstream.headers.items()
            if name.lower().encode() in _IDENTITY
        )

    async def make(
        self, session: aiohttp.ClientSession, url: URL, proxy: URL | None, request: h11.Request
    ) -> None:
        headers = self._headers(request)
        try:
            async with session.post(
                url, data=self._body, headers=headers, proxy=proxy, allow_redirects=False
            ) as response:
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
        return theirs | ours | {"content-type": "application/json", "accept-encoding": "identity"}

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
        elif response.content_type == "application/json":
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
        with suppress(ValueError, KeyError, TypeError):
            error = msgspec.json.decode(body)["error"]
        self._judge(response.status, headers, error)
        if response.status == 401 or response.status < 400:
            raise RefusedError(max(response.status, 400), str(self.fault))
        await self._client.reply(b"POST", response.status, headers, body)

    def _judge(self, status: int, headers: Headers, error: object) -> None:
        if status != 200 or error:
            named = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}
            self.fault = diagnosis.diagnose(self._upstream, status, named, error, time.time())
