"""The model routes: only a step's own token opens them, and every call is charged."""

import asyncio
import secrets
from dataclasses import dataclass, field

import h11
import msgspec
from yarl import URL

from machinist_gateway.call import BODY_MAX_BYTES, NO_RETRY, Call
from machinist_gateway.inference import COUNT_TOKENS, ENDPOINTS, PREFIXES, vet
from machinist_gateway.permit import ModelAccess, Traffic, Vendor
from machinist_gateway.telemetry import observing
from machinist_gateway.uplink import Uplink
from machinist_gateway.wire import RefusedError, Wire, gather, header
from machinist_telemetry.spans import Place, here

CALLS_AT_ONCE_MAX = 4  # the most by which one step can overshoot the allowance

_MODEL_LENGTH_MAX = 200
# The status on which each vendor's agent gives up at once.
_STOP: frozendict[Vendor, int] = frozendict({"anthropic": 402, "openai": 400})
_JSON = (b"content-type", b"application/json")


@dataclass(frozen=True)
class ModelRoutes:
    uplink: Uplink
    access: ModelAccess | None
    traffic: Traffic
    exhausted: asyncio.Event
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CALLS_AT_ONCE_MAX))
    place: Place | None = field(default_factory=here)  # the step's, whichever task serves the call

    async def serve(self, vendor: Vendor, client: Wire, request: h11.Request) -> None:
        try:
            await self._serve(vendor, client, request)
        except RefusedError as refusal:
            if client.http.our_state is not h11.SEND_RESPONSE:
                raise
            kind = "api_error" if refusal.status >= 500 else "invalid_request_error"
            body = {"type": "error", "error": {"type": kind, "message": str(refusal)}}
            headers = [_JSON] if refusal.status >= 500 else [_JSON, NO_RETRY]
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
            if not self.traffic.model and isinstance(model := body.get("model"), str):
                self.traffic.model = model[:_MODEL_LENGTH_MAX]
            call = Call(upstream, client, body)
            if endpoint == COUNT_TOKENS:
                return await call.make(self.uplink, url, request)
            try:
                with observing(call, vendor, url, body.get("model"), self.place):
                    await call.make(self.uplink, url, request)
            finally:
                self._settle(call, self.access)

    def _settle(self, call: Call, access: ModelAccess) -> None:
        if call.is_billed:
            tokens = call.meter.tokens
            self.traffic.tokens += tokens
            access.allowance.tokens_left -= tokens.total
        if call.fault or call.meter.is_complete:
            self.traffic.model_fault = call.fault


def _holds_token(request: h11.Request, token: str) -> bool:
    offered = (header(request, b"x-api-key"), header(request, b"authorization").rpartition(" ")[2])
    return any(secrets.compare_digest(each.encode(), token.encode()) for each in offered)
