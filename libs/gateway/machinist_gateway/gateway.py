"""A sandbox's only way out. A connection has the rights of the step it was handed in for."""

import asyncio
import logging
import os
import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, suppress

import aiohttp
import h11
from yarl import URL

from machinist_config.gateway import GatewaySettings, MirrorSettings
from machinist_events.faults import FaultError
from machinist_gateway.call import BODY_MAX_BYTES
from machinist_gateway.hosts import parse_rule
from machinist_gateway.inference import PREFIXES
from machinist_gateway.mirror import Kind, Mirror
from machinist_gateway.models import ModelRoutes
from machinist_gateway.permit import Permit, Traffic
from machinist_gateway.proxy import Proxy
from machinist_gateway.uplink import Resolver, Uplink, system_resolver
from machinist_gateway.wire import CHUNK_BYTES, RefusedError, Wire, gather

CONNECTIONS_MAX = 256

_log = logging.getLogger(__name__)


class Visit:
    """One step's use of the gateway."""

    def __init__(
        self, proxy: Proxy, models: ModelRoutes, mirrors: Sequence[Mirror], url: str
    ) -> None:
        self.traffic = models.traffic
        self.exhausted = models.exhausted
        self._url = url
        self._proxy = proxy
        self._models = models
        self._mirrors = mirrors
        self._connections: set[asyncio.Task[None]] = set()
        self._is_over = False

    async def serve(self, sock: socket.socket) -> None:
        """Serve a connected socket until either side, or the visit, ends. Then close it."""
        with sock:
            if self._is_over or len(self._connections) >= CONNECTIONS_MAX:
                return
            # A task of our own, so that the end of the visit does not cancel the caller.
            connection = asyncio.create_task(self._converse(sock))
            self._connections.add(connection)
            try:
                await asyncio.wait([connection])
            finally:
                connection.cancel()
                await asyncio.wait([connection])
                self._connections.discard(connection)
            # What a sandbox sends may end its own connection, and nothing else.
            if not connection.cancelled() and (error := connection.exception()):
                _log.error("A connection to the gateway failed", exc_info=error)

    async def end(self) -> None:
        self._is_over = True
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _converse(self, sock: socket.socket) -> None:
        with suppress(OSError, h11.ProtocolError, RefusedError, aiohttp.ClientError):
            if sock.family != socket.AF_UNIX:
                # asyncio does this only for sockets of its own. Without it, replies lag by 40 ms.
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            client = Wire(h11.SERVER, *await asyncio.open_connection(sock=sock, limit=CHUNK_BYTES))
            async with client.closing():
                while await self._exchange(client):
                    client.start_over()

    async def _exchange(self, client: Wire) -> bool:
        """Answer one request, and say whether the connection can take another.

        A client that knows no ports in `no_proxy` asks the gateway for the gateway's own URL.
        """
        try:
            request = await client.receive()
        except h11.RemoteProtocolError as error:
            await client.reply(b"", error.error_status_hint, [], b"")
            return False
        if not isinstance(request, h11.Request):
            return False
        if request.method == b"CONNECT" and b"http://" + request.target == self._url.encode():
            await client.accept_tunnel()
            return True
        try:
            await self._route(client, request)
        except RefusedError as refusal:
            await _refuse(client, request, refusal)
        except OSError, h11.ProtocolError, aiohttp.ClientError:
            await _refuse(client, request, RefusedError(502, "the server gave no valid answer."))
        if client.http.their_state is h11.SEND_BODY:
            # Closing on an unread body resets the connection, and the refusal would be lost.
            await gather(client.chunks(), BODY_MAX_BYTES)
        return client.http.our_state is client.http.their_state is h11.DONE

    async def _route(self, client: Wire, request: h11.Request) -> None:
        if not request.target.isascii():
            raise RefusedError(400, "a URL must be written in ASCII.")
        target = request.target.decode()
        if target.startswith(f"{self._url}/"):
            target = target.removeprefix(self._url)
            request = h11.Request(method=request.method, target=target, headers=request.headers)
        if request.method == b"CONNECT":
            return await self._proxy.tunnel(client, request)
        if not target.startswith("/"):
            return await self._proxy.forward(client, request)
        for vendor, prefix in PREFIXES.items():
            if target.startswith(f"{prefix}/"):
                return await self._models.serve(vendor, client, request)
        for mirror in self._mirrors:
            if target.startswith(mirror.prefix):
                return await mirror.serve(self._proxy.uplink, client, request)
        raise RefusedError(404, "there is nothing at this path.")


async def _refuse(client: Wire, request: h11.Request, refusal: RefusedError) -> None:
    if client.http.our_state is not h11.SEND_RESPONSE:
        return  # The reply has begun: closing the connection shows that it is incomplete.
    headers = [(b"content-type", b"text/plain; charset=utf-8")]
    await client.reply(request.method, refusal.status, headers, f"{refusal}\n".encode())


class Gateway:
    def __init__(
        self,
        uplink: Uplink,
        resolve: Resolver,
        private_hosts: Sequence[str],
        mirrors: Sequence[Mirror],
    ) -> None:
        self._uplink = uplink
        self._resolve = resolve
        self._private_hosts = private_hosts
        self._mirrors = mirrors

    @property
    def ca_bundle(self) -> bytes | None:
        """The certificates that a sandbox should trust in place of its own."""
        return self._uplink.ca_bundle

    @property
    def secrets(self) -> list[str]:
        """The credentials of the mirrors and the upstream proxy, for redaction."""
        passwords = [proxy.password for proxy in self._uplink.proxies.values() if proxy.password]
        return passwords + [secret for mirror in self._mirrors for secret in mirror.secrets]

    def sandbox_env(self, url: str, service_ports: Sequence[int] = ()) -> dict[str, str]:
        """The variables that send a sandbox's traffic to the gateway, which it sees at `url`."""
        named = {parse_rule(rule)[1].host for rule in self._private_hosts}
        own = []
        for host in ("127.0.0.1", "localhost"):
            # Where the operator names one, it means this machine, but for the sandbox's own ports.
            ports = (URL(url).port, *service_ports)
            own += [f"{host}:{port}" for port in ports] if host in named else [host]
        proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(own)}
        env = proxies | {name.upper(): value for name, value in proxies.items()}
        for mirror in self._mirrors:
            env |= mirror.sandbox_env(url)
        return env | {"NODE_USE_ENV_PROXY": "1"}

    @asynccontextmanager
    async def admit(self, permit: Permit, url: str = "") -> AsyncIterator[Visit]:
        """Serve one command, which sees the gateway at `url`."""
        traffic = Traffic()
        visit = Visit(
            Proxy(self._uplink, self._resolve, self._private_hosts, permit, traffic),
            ModelRoutes(self._uplink, permit.model, traffic, asyncio.Event()),
            self._mirrors,
            url,
        )
        try:
            yield visit
        finally:
            await visit.end()


@asynccontextmanager
async def open_gateway(
    settings: GatewaySettings,
    private_hosts: Sequence[str],
    *,
    environ: Mapping[str, str] = os.environ,
    resolve: Resolver = system_resolver,
) -> AsyncIterator[Gateway]:
    for rule in private_hosts:
        try:
            parse_rule(rule)
        except ValueError as error:
            cause = f"{rule!r} in sandbox.private_hosts is not a host."
            raise FaultError(cause, "Write it as HOST, HOST:PORT or *.DOMAIN.") from error
    tables: dict[Kind, MirrorSettings | None] = {
        "python": settings.python_mirror,
        "npm": settings.npm_mirror,
    }
    mirrors = [Mirror.configured(kind, table) for kind, table in tables.items() if table]
    async with aclosing(Uplink(settings, environ)) as uplink:
        yield Gateway(uplink, resolve, private_hosts, mirrors)
