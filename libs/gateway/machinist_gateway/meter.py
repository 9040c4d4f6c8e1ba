"""Counts the tokens of one model call. A reply that ends without its usage is never free."""

from typing import Any

import msgspec
from msgspec import Struct

from machinist_events.usage import Tokens

_BYTES_PER_TOKEN = 4
_LAST_EVENTS = frozenset({"message_stop", "response.completed", "response.incomplete"})


class _Event(Struct):
    """The fields that matter, of a whole reply or of one streamed event, in any dialect."""

    type: str | None = None
    usage: dict[str, Any] | None = None
    error: Any = None
    code: Any = None
    message: Any = None
    response: Any = None
    delta: Any = None
    choices: Any = None


_decode = msgspec.json.Decoder(_Event).decode


class Meter:
    def __init__(self, request_bytes: int) -> None:
        self.is_complete = False
        self.error: object = None  # what the vendor reported after its 200
        self._request_bytes = request_bytes
        self._content_bytes = 0
        self._usage: dict[str, Any] = {}
        self._has_final_usage = False

    def read_lines(self, lines: bytes) -> None:
        """Take whole lines of server-sent events."""
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self._read(line[5:].strip())

    def read_whole(self, body: bytes) -> None:
        self._read(body)
        self.is_complete = True
        if not self._has_final_usage:
            self._content_bytes = len(body)

    @property
    def tokens(self) -> Tokens:
        reported = _tokens(self._usage)
        if self._has_final_usage:
            return reported
        return Tokens(
            reported.input if self._usage else self._request_bytes // _BYTES_PER_TOKEN,
            reported.cached,
            max(reported.output, self._content_bytes // _BYTES_PER_TOKEN),
        )

    def _read(self, data: bytes) -> None:
        try:
            event = _decode(data)
            self._content_bytes += _text_bytes(event.delta or event.choices)
        except ValueError, RecursionError:
            self.is_complete |= data == b"[DONE]"
            return
        inner = next((e for e in (event.message, event.response) if isinstance(e, dict)), {})
        if isinstance(usage := event.usage or inner.get("usage"), dict):
            self._usage |= {name: count for name, count in usage.items() if count}
            self._has_final_usage = event.type != "message_start"
        self.is_complete |= event.type in _LAST_EVENTS
        self.error = event.error or inner.get("error") or self.error
        if event.type == "error" and not event.error:
            self.error = {"code": event.code, "message": event.message}


def _text_bytes(delta: object) -> int:
    match delta:
        case str():
            return len(delta.encode())
        case list():
            return sum(map(_text_bytes, delta))
        case dict():
            return sum(_text_bytes(value) for name, value in delta.items() if name != "type")
    return 0


def _tokens(usage: dict[str, Any]) -> Tokens:
    prompt = _count(usage, "input_tokens", "prompt_tokens", "cache_creation_input_tokens")
    # OpenAI counts cached tokens within the input, and Anthropic beside it.
    details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details")
    within = min(prompt, _count(details, "cached_tokens"))
    cached = within or _count(usage, "cache_read_input_tokens")
    return Tokens(prompt - within, cached, _count(usage, "output_tokens", "completion_tokens"))


def _count(usage: object, *names: str) -> int:
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return sum(count for count in counts if isinstance(count, int) and count > 0)
