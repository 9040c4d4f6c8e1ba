"""Prompts, transcripts, test output and bundles: compressed, and named by their SHA-256."""

import asyncio
import hashlib
import io
from compression import zstd

from nats.js import JetStreamContext
from nats.js.errors import NotFoundError
from nats.js.object_store import ObjectStore

from machinist_events.faults import FaultError

_BUCKET = "machinist-blobs"
_READ_TIMEOUT_S = 120  # the client would wait for ever for a missing chunk


class Blobs:
    def __init__(self, store: ObjectStore) -> None:
        self._store = store

    async def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        try:
            await self._store.get_info(digest)
        except NotFoundError:
            await self._store.put(digest, await asyncio.to_thread(zstd.compress, data))
        return digest

    async def get(self, digest: str) -> bytes:
        packed = io.BytesIO()
        try:
            async with asyncio.timeout(_READ_TIMEOUT_S):
                await self._store.get(digest, writeinto=packed)
        except NotFoundError as error:
            raise _unusable(digest, "missing") from error
        data = await asyncio.to_thread(zstd.decompress, packed.getbuffer())
        if hashlib.sha256(data).hexdigest() != digest:
            raise _unusable(digest, "damaged")
        return data


async def open_blobs(js: JetStreamContext) -> Blobs:
    try:
        return Blobs(await js.object_store(_BUCKET))
    except NotFoundError:
        return Blobs(await js.create_object_store(_BUCKET))


def _unusable(digest: str, how: str) -> FaultError:
    return FaultError(f"The blob {digest} is {how}", "Restore the NATS store from a backup.")
