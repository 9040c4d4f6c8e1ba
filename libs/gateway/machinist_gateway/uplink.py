"""How this machine reaches the outside: through which proxy, and trusting which authorities."""

import asyncio
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from ipaddress import ip_address
from pathlib import Path
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
import certifi
import h11
from yarl import URL

from machinist_config.gateway import GatewaySettings
from machinist_events.faults import FaultError
from machinist_gateway.hosts import Address, Destination
from machinist_gateway.wire import CHUNK_BYTES, IDLE_S, Headers, Wire

CONNECT_S = 30

type Resolver = Callable[[str], Awaitable[Sequence[Address]]]

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


async def system_resolver(host: str) -> Sequence[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(address[0]) for *_, address in found]


def http_url(text: str, setting: str) -> URL:
    """The text may hold a password, so the error does not repeat it."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise FaultError(f"{setting} is not an HTTP URL.", "Write it as https://HOST:PORT/PATH.")


def read_file(path: Path, setting: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        cause = f"{setting} names {path}, which cannot be read: {error.strerror}."
        raise FaultError(cause, "Correct the path or the file's permissions.") from error


class Uplink:
    def __init__(self, settings: GatewaySettings, environ: Mapping[str, str]) -> None:
        self.ca_bundle = _ca_bundle(settings.ca_file, environ.get("SSL_CERT_FILE"))
        self.tls = _tls_context(self.ca_bundle)
        self.proxies = {
            scheme: proxy
            for scheme in ("http", "https")
            if (proxy := _proxy(settings, scheme, environ))
        }
        self._no_proxy = environ.get("no_proxy") or environ.get("NO_PROXY", "")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.tls, limit=0),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_S, sock_read=IDLE_S),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def proxy_for(self, scheme: str, destination: Destination) -> URL | None:
        # A proxy's loopback is not ours.
        is_local = destination.literal is not None and destination.literal.is_loopback
        if is_local or proxy_bypass_environment(destination.authority, {"no": self._no_proxy}):
            return None
        return self.proxies.get(scheme)

    def request(
        self, method: str, url: URL, headers: Mapping[str, str], body: bytes | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """Call a server that the operator named. A credential never follows a redirect."""
        return self._session.request(
            method,
            url,
            headers={**headers, "accept-encoding": "identity"},
            data=body,
            proxy=self.proxy_for(url.scheme, Destination(url.raw_host or "", url.port or 0)),
            allow_redirects=False,
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def dial_proxy(self, proxy: URL) -> Wire:
        tls = self.tls if proxy.scheme == "https" else None
        return await _dial(proxy.raw_host, proxy.port, tls)


async def dial_first(addresses: Sequence[Address], port: int) -> Wire:
    for address in addresses[:-1][:3]:
        try:
            return await asyncio.wait_for(_dial(str(address), port), CONNECT_S / 6)
        except OSError:
            continue
    return await _dial(str(addresses[-1]), port)


async def _dial(host: str | None, port: int | None, tls: ssl.SSLContext | None = None) -> Wire:
    async with asyncio.timeout(CONNECT_S):
        streams = await asyncio.open_connection(host, port, ssl=tls, limit=CHUNK_BYTES)
    return Wire(h11.CLIENT, *streams)


def proxy_login(proxy: URL | None) -> Headers:
    if proxy is None or not (proxy.user or proxy.password):
        return []
    login = aiohttp.encode_basic_auth(proxy.user or "", proxy.password or "")
    return [(b"proxy-authorization", login.encode())]


def _proxy(settings: GatewaySettings, scheme: str, environ: Mapping[str, str]) -> URL | None:
    variable = f"{scheme}_proxy"
    sources = [
        ("gateway.proxy", settings.proxy),
        (variable, environ.get(variable)),
        (variable.upper(), environ.get(variable.upper())),
    ]
    for name, text in sources:
        if text:
            return http_url(text if "://" in text else f"http://{text}", name)
    return None


def _ca_bundle(ca_file: Path | None, trusted_file: str | None) -> bytes | None:
    if not (ca_file or trusted_file):
        return None
    # The bundle replaces a sandbox's own, so a private authority never comes alone.
    public = _certificates(Path(trusted_file or certifi.where()), "SSL_CERT_FILE")
    return public + (_certificates(ca_file, "gateway.ca_file") if ca_file else b"")


def _certificates(path: Path, setting: str) -> bytes:
    """Only the certificates: the file may hold a private key beside them."""
    found = _CERTIFICATE.findall(read_file(path, setting))
    if not found:
        cause = f"{setting} names {path}, which holds no certificate."
        raise FaultError(cause, "Give a file in PEM format.")
    return b"\n".join(found).replace(b"\r", b"") + b"\n"


def _tls_context(ca_bundle: bytes | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        if ca_bundle:
            context.load_verify_locations(cadata=ca_bundle.decode("ascii"))
    except (ssl.SSLError, UnicodeDecodeError) as error:
        cause = "A certificate in gateway.ca_file or SSL_CERT_FILE is damaged."
        raise FaultError(cause, "Export it again in PEM format.") from error
    return context
