"""Finds and removes credentials: those that we hold, and those that the scanner recognises.

Nothing here returns, raises or prints a secret.
"""

import json
import re
from base64 import b64encode, urlsafe_b64encode
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate
from urllib.parse import quote, quote_plus, unquote

from machinist_screening.scanner import Sighting, recognise

HELD = "credential that Machinist holds"
HELD_CHARACTERS_MIN = 8
REDACTED = "[redacted]"

_OUR_VARIABLE = re.compile(r"(?:ACTIONS|ANTHROPIC|CLAUDE|CODEX|GH|GITHUB|MACHINIST|NATS|OPENAI)_")
_CREDENTIAL_ENDINGS = ("_KEY", "_PASSWORD", "_PAT", "_SECRET", "_TOKEN")
_COLLECTOR_HEADERS = re.compile(r"OTEL_EXPORTER_OTLP_(?:[A-Z]+_)?HEADERS")
_CREDENTIAL_HEADER = re.compile(r"auth|key|pass|secret|token", re.IGNORECASE)
_PLAIN_NAME = re.compile(r"[A-Za-z][a-z._/-]{0,30}[0-9]{0,3}")
_URL_CREDENTIAL = re.compile(r"://(?:[^/@:\s]*+:)?([^/@\s]++)@")
_LINE_BREAK = re.compile(rb"(\r|\n|\\r|\\n)")
_ALLOW_COMMENT = re.compile(rb"kingfisher:ignore|gitleaks:allow|pragma: allowlist secret")


@dataclass(frozen=True)
class Leak:
    """A secret's place and kind. `digest` tells two secrets apart; do not store it."""

    line: int
    kind: str
    digest: bytes = field(default=b"", repr=False, compare=False)


def held_values(environ: Mapping[str, str]) -> list[str]:
    """The GitHub, model, collector and Machinist credentials in an environment."""
    values = []
    for name, value in environ.items():
        is_ours = _OUR_VARIABLE.match(name)
        if is_ours and name.endswith(_CREDENTIAL_ENDINGS):
            values.append(value.strip())
        if is_ours or name.startswith("OTEL_EXPORTER_OTLP_"):
            values += map(unquote, _URL_CREDENTIAL.findall(value))
        if _COLLECTOR_HEADERS.fullmatch(name):
            values += _header_credentials(value)
    return list(dict.fromkeys(filter(None, values)))


def _header_credentials(headers: str) -> Iterator[str]:
    """A tenant called `production` is no secret, and holding it would stop most pushes."""
    for header in headers.split(","):
        name, _, value = header.partition("=")
        for word in unquote(value).split()[-1:]:  # after any `Bearer` or `Basic`
            if _CREDENTIAL_HEADER.search(name) or not _PLAIN_NAME.fullmatch(word):
                yield word


class Secrets:
    """Redact before cutting or rendering a text: either can make a secret unrecognisable."""

    def __init__(self, held: Iterable[str]) -> None:
        values = {value.strip() for value in held}
        self._spellings = {
            spelling: sha256(_bytes(value)).digest()
            for value in values
            if len(value) >= HELD_CHARACTERS_MIN
            for spelling in _spellings(value)
        }

    def redact(self, text: str) -> str:
        """Replace every secret, whatever comment stands beside it."""
        data = _bytes(text)
        kept, position = [], 0
        for start, end, _ in sorted([*recognise(data), *(place for place, _ in self._held(data))]):
            if start >= position:
                kept += [data[position:start], REDACTED.encode()]
            position = max(position, end)
        return b"".join([*kept, data[position:]]).decode(errors="surrogatepass")

    def find(self, text: str) -> list[Leak]:
        """The secrets in order. An allow-list comment excuses any on its line but ours."""
        data = _bytes(text)
        seen = [*self._held(data), *((place, b"") for place in recognise(data))]
        if not seen:
            return []
        line_ends = [found.end() for found in re.finditer(rb"\n", data)]
        excused = {bisect_right(line_ends, at.start()) for at in _ALLOW_COMMENT.finditer(data)}
        leaks: list[Leak] = []
        position = 0
        for (start, end, kind), digest in sorted(seen, key=lambda pair: pair[0].start):
            line = bisect_right(line_ends, start)
            if kind != HELD and (start < position or line in excused):
                continue
            # Without its white space, so that new line endings do not make an old key new.
            digest = digest or sha256(b"".join(data[start:end].split())).digest()
            if start >= position or leaks[-1].digest != digest:
                leaks.append(Leak(line + 1, kind, digest))
            position = max(position, end)
        return leaks

    def _held(self, data: bytes) -> Iterator[tuple[Sighting, bytes]]:
        for start, end, digest in self._occurrences(data):
            yield Sighting(start, end, HELD), digest
        # `base64` and `xxd` wrap their output, so look again with the lines joined.
        joined = data.replace(b"\\n", b"").replace(b"\\r", b"").translate(None, b"\r\n")
        if not any(spelling in joined for spelling in self._spellings):
            return
        parts = _LINE_BREAK.split(data)
        ends = list(accumulate(map(len, parts[::2])))
        skipped = [0, *accumulate(map(len, parts[1::2]))]
        for start, end, digest in self._occurrences(b"".join(parts[::2])):
            first, last = bisect_right(ends, start), bisect_right(ends, end - 1)
            if first != last:
                yield Sighting(start + skipped[first], end + skipped[last], HELD), digest

    def _occurrences(self, data: bytes) -> Iterator[tuple[int, int, bytes]]:
        for spelling, digest in self._spellings.items():
            start = data.find(spelling)
            while start >= 0:
                yield start, start + len(spelling), digest
                start = data.find(spelling, start + len(spelling))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _spellings(value: str) -> set[bytes]:
    raw = _bytes(value)
    escaped = [quote(raw), quote(raw, safe=""), quote_plus(raw)]
    escaped += [re.sub("%..", lambda found: found[0].lower(), text) for text in escaped]
    texts = [*escaped, json.dumps(value)[1:-1], raw.hex(), raw.hex().upper()]
    spellings = {raw, raw.translate(None, b"\r\n"), *map(_bytes, texts)}
    for encode in b64encode, urlsafe_b64encode:
        spellings.add(encode(raw))
        # Inside longer data the value starts at any of three offsets, and shares its first and
        # last characters with its neighbours.
        for offset, shared in (0, 0), (1, 2), (2, 3):
            spellings.add(encode(bytes(offset) + raw)[shared : (offset + len(raw)) * 4 // 3])
    return spellings
