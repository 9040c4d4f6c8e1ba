"""Whatever a server says back, the credential that it was sent stays out of the sandbox."""

from collections.abc import Iterable

from machinist_gateway.wire import Headers

# A shorter value is a placeholder, such as "ollama", and may be a word of an honest reply.
_LENGTH_MIN = 12


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({each.encode() for each in secrets if each}, key=len, reverse=True)

    def error(self, data: bytes) -> bytes:
        return self._replace(data, 1)

    def content(self, data: bytes) -> bytes:
        return self._replace(data, _LENGTH_MIN)

    def headers(self, headers: Headers) -> Headers:
        return [(name, self.content(value)) for name, value in headers if name != b"set-cookie"]

    def _replace(self, data: bytes, length_min: int) -> bytes:
        for secret in self._secrets:
            if len(secret) >= length_min:
                data = data.replace(secret, b"[redacted]")
        return data
