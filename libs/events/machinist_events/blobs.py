"""Prompts, transcripts, test output and bundles: compressed, and named by their SHA-256.

A blob is a row of slices that ends with a short one. Writing only ever adds, and reading takes the
oldest copy, so no writer can spoil what is there, and each write is kept for the whole retention.
"""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable, Iterable
from compression import zstd
from functools import partial
from itertools import count

from nats.aio.client import Client
from nats.js import api

from machinist_events import full_disk
from machinist_events.clock import steady_s
from machinist_events.faults import FaultError
from machinist_events.outages import OUTAGES
from machinist_events.schema import Event, StepFailed, StepSucceeded
from machinist_events.steps import Change, Tested
from machinist_events.streams import Stream

_NAME = "MACHINIST_BLOBS"
STREAM = api.StreamConfig(_NAME, subjects=["machinist.blob.*.*"], deny_delete=True, deny_purge=True)
_DIGEST = re.compile("[0-9a-f]{64}")
_SLICE_BYTES = 512 * 1024
_INLINE_BYTES_MAX = 64 * 1024  # below this, a thread costs more than the compression
_PATIENCE_S = 60
_AGAIN_S = 0.5


class MissingBlobError(FaultError):
    def __init__(self, digest: str) -> None:
        super().__init__(
            f"The blob {digest} is missing, or older than audit.blob_retention",
            "If it is needed, restore it from a backup.",
        )


class Blobs:
    def __init__(self, client: Client) -> None:
        self._stream = Stream(client, _NAME)

    async def put(self, data: bytes) -> str:
        digest, view = hashlib.sha256(data).hexdigest(), memoryview(data)
        for number, start in enumerate(range(0, len(data) + 1, _SLICE_BYTES)):
            piece = view[start : start + _SLICE_BYTES]
            is_small = len(piece) <= _INLINE_BYTES_MAX
            packed = (
                zstd.compress(piece) if is_small else await asyncio.to_thread(zstd.compress, piece)
            )
            await _patiently(partial(self._stream.add, _subject(digest, number), packed))
        return digest

    async def get(self, digest: str) -> bytes:
        pieces = []
        for number in count():
            pieces.append(await self._slice(digest, number))
            if len(pieces[-1]) < _SLICE_BYTES:
                break
        if hashlib.sha256(data := b"".join(pieces)).hexdigest() != digest:
            raise _damaged(digest)
        return data

    async def is_whole(self, digest: str) -> bool:
        try:
            await self.get(digest)
        except FaultError as error:
            if error.fault.kind == "transient":
                raise
            return False
        return True

    async def _slice(self, digest: str, number: int) -> bytes:
        read = partial(self._stream.next, _subject(digest, number), 0)
        if not (_DIGEST.fullmatch(digest) and (stored := await _patiently(read))):
            raise MissingBlobError(digest)
        try:
            return zstd.ZstdDecompressor().decompress(stored.data, _SLICE_BYTES)
        except zstd.ZstdError as error:
            raise _damaged(digest) from error


def digests_in(events: Iterable[Event]) -> list[str]:
    """The blobs that these events name, each once."""
    named: list[str | None] = []
    for event in events:
        if isinstance(event, StepSucceeded | StepFailed) and event.provenance:
            named += event.provenance.prompt, event.provenance.transcript
        match event:
            case StepSucceeded(result=Change(head=head)) if head:
                named.append(head.bundle)
            case StepSucceeded(result=Tested() as tested):
                trials = filter(None, (tested.trial, tested.old_tests, tested.new_tests))
                named += (run.output for trial in trials for run in trial.runs)
    return [each for each in dict.fromkeys(named) if each and _DIGEST.fullmatch(each)]


async def _patiently[T](call: Callable[[], Awaitable[T]]) -> T:
    """Work starts from a blob and ends in one. Neither a restart nor a full disk may waste it."""
    deadline = steady_s() + _PATIENCE_S
    while True:
        tried_at = steady_s()
        try:
            return await call()
        except OUTAGES as error:
            if full_disk.was_met_since(tried_at):
                deadline = steady_s() + _PATIENCE_S
            elif steady_s() >= deadline:
                raise FaultError(
                    f"NATS does not take or give a blob ({error})",
                    "Check it and its disk.",
                    kind="transient",
                ) from error
        await asyncio.sleep(_AGAIN_S)


def _subject(digest: str, number: int) -> str:
    return f"machinist.blob.{digest}.{number}"


def _damaged(digest: str) -> FaultError:
    return FaultError(f"The blob {digest} is damaged", "Restore the NATS store from a backup.")
