"""Answers kept for their ETags, within a number of bytes. The least recently used goes first."""

from collections import OrderedDict
from compression import zstd
from dataclasses import dataclass

import httpx

_BYTES_MAX = 64 * 1024 * 1024
_OVERHEAD_BYTES = 1024  # an entry's URL, headers and objects


@dataclass(frozen=True, slots=True)
class Remembered:
    etag: str
    link: str
    packed: bytes

    @property
    def size_bytes(self) -> int:
        return len(self.packed) + _OVERHEAD_BYTES

    def as_answer_to(self, request: httpx.Request) -> httpx.Response:
        content = zstd.decompress(self.packed)
        return httpx.Response(200, headers={"link": self.link}, content=content, request=request)


class Memory:
    def __init__(self, bytes_max: int = _BYTES_MAX) -> None:
        self._free_bytes = bytes_max
        self._entries: OrderedDict[str, Remembered] = OrderedDict()

    def recall(self, key: str) -> Remembered | None:
        if known := self._entries.get(key):
            self._entries.move_to_end(key)
        return known

    def keep(self, key: str, response: httpx.Response) -> None:
        if stale := self._entries.pop(key, None):
            self._free_bytes += stale.size_bytes
        if etag := response.headers.get("etag"):
            link = response.headers.get("link", "")
            self._entries[key] = Remembered(etag, link, zstd.compress(response.content))
            self._free_bytes -= self._entries[key].size_bytes
        while self._free_bytes < 0:
            self._free_bytes += self._entries.popitem(last=False)[1].size_bytes
