"""Private package mirrors, read through the gateway so that their credentials stay here.

A mirror's credential often opens more of its server than packages. So it is sent only to read
what lies under the mirror's URL, or a file of that server to which the mirror itself links.
"""

import hmac
import html
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote

import aiohttp
import h11
import msgspec
from yarl import URL

from machinist_config.gateway import MirrorSettings
from machinist_events.faults import FaultError
from machinist_gateway.credentials import Scrubber
from machinist_gateway.uplink import Uplink, http_url, read_file
from machinist_gateway.wire import RefusedError, Wire, end_to_end, gather, header

type Kind = Literal["python", "npm"]

PAGE_MAX_BYTES = 64 * 1024 * 1024

_PASSED_HEADERS = (b"accept", b"range", b"user-agent")
_LINKED = re.compile(r"-link/(?P<signature>[0-9a-f]{32})(?P<path>/.*)")
_HREF = re.compile(rb"""(\shref\s*=\s*)("[^"<]*"|'[^'<]*')""", re.IGNORECASE)


@dataclass(frozen=True)
class Mirror:
    kind: Kind
    url: URL  # ends in a slash, and holds no credential
    authorization: str = field(repr=False)
    _link_key: bytes = field(default_factory=secrets.token_bytes, repr=False)

    @classmethod
    def configured(cls, kind: Kind, settings: MirrorSettings) -> Self:
        table = f"gateway.{kind}_mirror"
        url = http_url(settings.url, f"{table}.url")
        has_login = bool(settings.user or settings.password_file)
        is_half_a_login = has_login and not (settings.user and settings.password_file)
        if url.user or url.password or is_half_a_login or (has_login and settings.token_file):
            raise FaultError(
                f"The credential of {table} is incomplete, given twice, or part of the URL.",
                "Give user with password_file, or token_file alone.",
            )
        authorization = ""
        if settings.token_file:
            authorization = f"Bearer {_secret(settings.token_file, f'{table}.token_file')}"
        elif settings.password_file:
            login = f"{settings.user}:{_secret(settings.password_file, f'{table}.password_file')}"
            authorization = f"Basic {b64encode(login.encode()).decode()}"
        return cls(kind, url.with_path(url.raw_path.rstrip("/") + "/", encoded=True), authorization)

    @property
    def prefix(self) -> str:
        return f"/mirror/{self.kind}/"

    @property
    def secrets(self) -> list[str]:
        scheme, _, value = self.authorization.partition(" ")
        if scheme == "Basic":
            return [value, b64decode(value).decode().partition(":")[2]]
        return [value] if value else []

    def sandbox_env(self, gateway_url: str) -> dict[str, str]:
        index = gateway_url + self.prefix
        if self.kind == "python":
            return {"PIP_INDEX_URL": index, "UV_DEFAULT_INDEX": index}
        # npm swaps the mirror's URL for ours as it downloads, so lock files keep the true one.
        return {"npm_config_registry": index, "npm_config_replace_registry_host": str(self.url)}

    def locate(self, target: str) -> URL:
        """The mirror's URL for a path at the gateway."""
        rest, mark, query = target.removeprefix(self.prefix).partition("?")
        path = self.url.raw_path + rest
        if linked := _LINKED.fullmatch(rest):
            path = linked["path"]
            if not hmac.compare_digest(linked["signature"], self._sign(path)):
                raise RefusedError(403, "the mirror has not linked to this path.")
        # Some servers decode twice, take a backslash for a slash, or end a segment at ";".
        if ".." in re.split(r"[/\\;]", unquote(unquote(path))):
            raise RefusedError(403, "the path leads out of the mirror.")
        return URL(f"{self.url.origin()}{path}{mark}{query}", encoded=True)

    def relink(self, link: str, page: URL, gateway_url: str) -> str:
        """A link as the sandbox must follow it. Other hosts stay under the host rules."""
        try:
            url = page.join(URL(link, encoded=True))
            origin = (url.scheme, (url.host or "").lower(), url.port)
        except ValueError:
            return link
        if origin != (self.url.scheme, self.url.host, self.url.port):
            return link
        rest = str(url.relative())
        if rest.startswith(self.url.raw_path):
            return gateway_url + self.prefix + rest.removeprefix(self.url.raw_path)
        return f"{gateway_url}{self.prefix}-link/{self._sign(url.raw_path)}{rest}"

    def _sign(self, path: str) -> str:
        """Covers the file and what installers ask for beside it, as in `NAME.whl.metadata`."""
        file = path.removesuffix(".metadata")
        return hmac.new(self._link_key, file.encode(), "sha256").hexdigest()[:32]

    async def serve(self, uplink: Uplink, client: Wire, request: h11.Request) -> None:
        if request.method not in (b"GET", b"HEAD"):
            raise RefusedError(405, "a package mirror can only be read.")
        url = self.locate(request.target.decode())
        headers = {name.decode(): header(request, name) for name in _PASSED_HEADERS}
        headers |= {"authorization": self.authorization}
        headers = {name: value for name, value in headers.items() if value}
        async with uplink.request(request.method.decode(), url, headers) as response:
            await self._relay(response, client, request)

    async def _relay(
        self, response: aiohttp.ClientResponse, client: Wire, request: h11.Request
    ) -> None:
        if response.status >= 400:
            raise RefusedError(
                response.status, f"the {self.kind} mirror answered {response.status}."
            )

        def relink(link: str) -> str:
            return self.relink(link, response.url, f"http://{header(request, b'host')}")

        scrub = Scrubber(self.secrets)
        if response.status >= 300:
            location = relink(response.headers.get("location", "")).encode()
            headers = scrub.headers([(b"location", location)])
            return await client.reply(request.method, response.status, headers, b"")
        if re.search("^text|json|html", response.content_type):
            page = await gather(response.content.iter_any(), PAGE_MAX_BYTES)
            page = scrub.content(self._rewrite(page, response.content_type, relink))
            headers = [(b"content-type", response.headers["content-type"].encode())]
            return await client.reply(request.method, response.status, headers, page)
        was_unpacked = "content-encoding" in response.headers
        dropped = (b"content-encoding", b"content-length") if was_unpacked else ()
        await client.start(
            response.status, scrub.headers(end_to_end(response.raw_headers, *dropped))
        )
        return await client.finish(response.content.iter_any())

    def _rewrite(self, page: bytes, content_type: str, relink: Callable[[str], str]) -> bytes:
        """Only links to files: the rest of a page was written by whoever published the package."""

        def anchor(found: re.Match[bytes]) -> bytes:
            link = relink(html.unescape(found[2][1:-1].decode(errors="replace")))
            return found[1] + f'"{html.escape(link)}"'.encode()

        if "html" in content_type:
            return _HREF.sub(anchor, page) if self.kind == "python" else page
        try:
            index = msgspec.json.decode(page, type=dict[str, Any])
            for file in index.get("files", ()) if self.kind == "python" else ():
                file["url"] = relink(file["url"])
            for version in index.get("versions", {}).values() if self.kind == "npm" else ():
                if not version["dist"]["tarball"].startswith(str(self.url)):
                    version["dist"]["tarball"] = relink(version["dist"]["tarball"])
        except ValueError, LookupError, TypeError, AttributeError:
            return page
        return msgspec.json.encode(index)


def _secret(path: Path, setting: str) -> str:
    secret = read_file(path, setting).decode("utf-8-sig", errors="replace").strip()
    if not (secret and secret.isprintable()):
        raise FaultError(f"{setting} does not hold one line of text.", f"Put the secret in {path}.")
    return secret
