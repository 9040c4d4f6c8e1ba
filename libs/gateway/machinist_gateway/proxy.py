"""The forward proxy. A name is checked before it is resolved, and its addresses before use."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NoReturn

import h11
from yarl import URL

from machinist_gateway.hosts import Address, Destination, covers, is_private
from machinist_gateway.permit import Permit, Traffic
from machinist_gateway.uplink import CONNECT_S, Resolver, Uplink, dial_first, proxy_login
from machinist_gateway.wire import CHUNK_BYTES, RefusedError, Wire, end_to_end

HOSTS_RECORDED_MAX = 200
_PLAIN_URL = re.compile(r"http://(?P<authority>[^/?]*+)(?P<rest>.*)", re.IGNORECASE)
_ALLOW_HOSTS = "allow_hosts"
_PRIVATE_HOSTS = "sandbox.private_hosts"
_REASONS = {_ALLOW_HOSTS: "is not an allowed host", _PRIVATE_HOSTS: "has a private address"}


@dataclass(frozen=True)
class Proxy:
    uplink: Uplink
    resolve: Resolver
    private_hosts: Sequence[str]
    permit: Permit
    traffic: Traffic

    async def tunnel(self, client: Wire, request: h11.Request) -> None:
        destination = _destination(request.target.decode(), 443)
        proxy = self.uplink.proxy_for("https", destination)
        async with self._reach(destination, proxy) as server:
            if proxy:
                await _ask_for_tunnel(server, destination, proxy)
            await client.accept_tunnel()
            async with asyncio.TaskGroup() as pumps:
                pumps.create_task(_pump(client, server))
                pumps.create_task(_pump(server, client))

    async def forward(self, client: Wire, request: h11.Request) -> None:
        url = _PLAIN_URL.fullmatch(request.target.decode())
        if url is None:
            raise RefusedError(400, "ask for an http:// URL, or use CONNECT.")
        authority, path = url["authority"], "/" + url["rest"].removeprefix("/")
        destination = _destination(authority, 80)
        proxy = self.uplink.proxy_for("http", destination)
        # Our own Host header, or a shared server could be asked for a site that was not checked.
        headers = [(b"host", authority.encode()), (b"connection", b"close"), *proxy_login(proxy)]
        if b"transfer-encoding" in dict(request.headers):
            headers += [(b"transfer-encoding", b"chunked")]
            headers += end_to_end(request.headers, b"content-length")
        else:
            headers += end_to_end(request.headers)
        target = f"http://{authority}{path}" if proxy else path
        async with self._reach(destination, proxy) as server:
            await server.send(h11.Request(method=request.method, target=target, headers=headers))
            await server.finish(client.chunks())
            response = await server.response()
            await client.start(response.status_code, end_to_end(response.headers))
            await client.finish(server.chunks())

    @asynccontextmanager
    async def _reach(self, destination: Destination, proxy: URL | None) -> AsyncIterator[Wire]:
        try:
            addresses = await self._vet(destination, has_proxy=proxy is not None)
            if proxy:
                server = await self.uplink.dial_proxy(proxy)
            else:
                server = await dial_first(addresses, destination.port)
        except OSError as error:
            way = " through the upstream proxy" if proxy else ""
            reason = error.strerror or "no answer"
            raise RefusedError(502, f"{destination} cannot be reached{way}: {reason}.") from error
        if len(self.traffic.hosts) < HOSTS_RECORDED_MAX:
            self.traffic.hosts.add(str(destination))
        async with server.closing():
            yield server

    async def _vet(self, destination: Destination, *, has_proxy: bool) -> Sequence[Address]:
        is_named = covers(self.private_hosts, destination)
        if not is_named and destination.literal and is_private(destination.literal):
            self._refuse(destination, _PRIVATE_HOSTS)
        # Before any look-up, which would itself carry data out in the name.
        if not (is_named or self.permit.any_public_host or covers(self.permit.hosts, destination)):
            self._refuse(destination, _ALLOW_HOSTS)
        try:
            addresses = await asyncio.wait_for(self.resolve(destination.host), CONNECT_S)
        except OSError:
            # On a network whose only way out is its proxy, only the proxy knows outside names.
            if has_proxy and (is_named or "." in destination.host):
                return ()
            raise
        if not is_named and any(map(is_private, addresses)):
            self._refuse(destination, _PRIVATE_HOSTS)
        return addresses

    def _refuse(self, destination: Destination, key: str) -> NoReturn:
        if len(self.traffic.refused) < HOSTS_RECORDED_MAX:
            self.traffic.refused[str(destination)] = key
        raise RefusedError(403, f"{destination} {_REASONS[key]}. To allow it, add it to {key}.")


def _destination(authority: str, default_port: int) -> Destination:
    try:
        return Destination.parse(authority, default_port)
    except ValueError as error:
        raise RefusedError(400, "the request names no valid host.") from error


async def _ask_for_tunnel(server: Wire, destination: Destination, proxy: URL) -> None:
    target = destination.authority.encode()
    headers = [(b"host", target), *proxy_login(proxy)]
    await server.send(h11.Request(method="CONNECT", target=target, headers=headers))
    await server.send(h11.EndOfMessage())
    status = (await server.response()).status_code
    if status // 100 != 2:
        raise RefusedError(502, f"the upstream proxy answered {status} for {destination}.")


async def _pump(source: Wire, sink: Wire) -> None:
    """Runs until the source ends, or the step does."""
    sink.writer.write(source.http.trailing_data[0])
    while chunk := await source.reader.read(CHUNK_BYTES):
        sink.writer.write(chunk)
        await sink.writer.drain()
    if sink.writer.can_write_eof():
        sink.writer.write_eof()
    else:
        sink.writer.close()
