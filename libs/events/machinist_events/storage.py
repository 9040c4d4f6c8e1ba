"""Every stream and bucket that Machinist keeps in JetStream, and how they come to exist."""

import asyncio
import logging
from copy import replace
from dataclasses import dataclass

import msgspec
from nats.aio.client import Client
from nats.js import api
from nats.js.errors import APIError

from machinist_events import blobs, log, queue

STATUSES = "machinist-status"
RECEIPTS = "machinist-receipts"
RULINGS = "machinist-rulings"
MARKS = "machinist-sweep"
TELEMETRY = "machinist-telemetry"
LEASES = "machinist-leases"
PAUSES = "machinist-pauses"
LEASE_S = 6

_DAY_S = 86_400  # longer than any pause
_WAIT_S = 0.25
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Storage:
    """How the streams are to be kept. Whoever runs an orchestrator sees to that."""

    replicas: int = 1
    blob_retention_s: float = 0  # 0 is for ever

    def streams(self) -> list[api.StreamConfig]:
        window_s = min(self.blob_retention_s, 1)  # NATS wants it within the age
        streams = (
            log.STREAM,
            queue.STREAM,
            replace(blobs.STREAM, max_age=self.blob_retention_s, duplicate_window=window_s),
            *map(_bucket, (STATUSES, RECEIPTS, RULINGS, MARKS, TELEMETRY)),
            _bucket(LEASES, LEASE_S),
            _bucket(PAUSES, _DAY_S),
        )
        return [replace(stream, num_replicas=self.replicas) for stream in streams]

    async def provide(self, client: Client) -> None:
        """Create what is missing, and leave the rest as it is."""
        for stream in await self._missing(client):
            await client.jetstream().add_stream(stream)

    async def enforce(self, client: Client) -> None:
        """Bring streams in line with changed settings, but never down to fewer copies."""
        js = client.jetstream()
        kept = {info.config.name: info.config for info in await js.streams_info()}
        for wanted in self.streams():
            found = kept.get(wanted.name, wanted)
            replicas = max(self.replicas, found.num_replicas or 1)
            if (found.num_replicas, found.max_age or 0) != (replicas, wanted.max_age or 0):
                await js.update_stream(replace(wanted, num_replicas=replicas))

    async def wait(self, client: Client) -> None:
        """For a service whose NATS user may create nothing."""
        if await self._missing(client):
            _logger.warning("NATS has no streams yet: waiting for an orchestrator to make them")
        while await self._missing(client):
            await asyncio.sleep(_WAIT_S)

    async def _missing(self, client: Client) -> list[api.StreamConfig]:
        reply = await client.request("$JS.API.STREAM.NAMES", timeout=5)
        answer = msgspec.json.decode(reply.data)
        if error := answer.get("error"):
            APIError.from_error(error)
        return [stream for stream in self.streams() if stream.name not in (answer["streams"] or ())]


def _bucket(name: str, ttl_s: float = 0) -> api.StreamConfig:
    return api.StreamConfig(
        f"KV_{name}",
        subjects=[f"$KV.{name}.>"],
        max_msgs_per_subject=1,
        max_age=ttl_s,
        duplicate_window=min(ttl_s, 1),
        allow_rollup_hdrs=True,
        deny_delete=True,
        discard=api.DiscardPolicy.NEW,
    )
