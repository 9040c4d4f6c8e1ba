"""A gateway on a loopback port, and small servers for it to reach."""

import asyncio
import socket
from contextlib import asynccontextmanager
from dataclasses import dataclass
from ipaddress import ip_address

import aiohttp
from aiohttp import web

from machinist_config.gateway import GatewaySettings
from machinist_gateway.gateway import Gateway, Visit, open_gateway
from machinist_gateway.permit import Allowance, ModelAccess, Permit, Upstream

KEY = "real-key-that-stays-outside"
MESSAGES = "/anthropic/v1/messages"


class Names:
    """A name server that knows only what a test tells it."""

    def __init__(self, known=frozendict()):
        self.known = {"127.0.0.1": "127.0.0.1", **known}
        self.asked = []

    async def __call__(self, host):
        self.asked.append(host)
        if host not in self.known:
            raise socket.gaierror(socket.EAI_NONAME, "Name not known")
        return [ip_address(address) for address in self.known[host].split()]


@dataclass
class Door:
    """What a sandbox sees of the gateway."""

    gateway: Gateway
    visit: Visit
    url: str
    http: aiohttp.ClientSession

    async def send(self, data):
        """Write bytes on a new connection, and return its streams."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self.url.rpartition(":")[2])
        writer.write(data)
        return reader, writer

    async def ask(self, data):
        reader, writer = await self.send(data)
        writer.write_eof()
        try:
            return await asyncio.wait_for(reader.read(), 10)
        finally:
            writer.close()

    async def get(self, url, **options):
        async with self.http.get(url, proxy=self.url, **options) as response:
            return response.status, await response.text()


@asynccontextmanager
async def door(permit=None, *, private_hosts=(), environ=frozendict(), names=None, **settings):
    opened = open_gateway(
        GatewaySettings(**settings), private_hosts, environ=environ, resolve=names or Names()
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with (
            opened as gateway,
            asyncio.TaskGroup() as tasks,
            gateway.admit(permit or Permit(), url) as visit,
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as http,
        ):
            accepting = tasks.create_task(_accept(listener, visit, tasks))
            try:
                yield Door(gateway, visit, url, http)
            finally:
                accepting.cancel()
                await asyncio.wait([accepting])


async def _accept(listener, visit, tasks):
    while True:
        sock, _ = await asyncio.get_running_loop().sock_accept(listener)
        tasks.create_task(visit.serve(sock))


@dataclass
class Site:
    port: int
    requests: list

    @property
    def authority(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.authority}"


async def hello(request):
    return web.Response(body=b"hello" + await request.read())


@asynccontextmanager
async def site(handler=hello, tls=None):
    requests = []

    async def record(request):
        requests.append(request)
        return await handler(request)

    runner = web.ServerRunner(web.Server(record), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield Site(runner.addresses[0][1], requests)
    finally:
        await runner.cleanup()


def access(url, tokens=1_000_000, key=KEY):
    anthropic = Upstream("anthropic", url, frozendict({"x-api-key": key}), "ANTHROPIC_API_KEY")
    openai = Upstream("openai", f"{url}/v1/", frozendict({"Authorization": f"Bearer {key}"}))
    return ModelAccess((anthropic, openai), Allowance(tokens))


class Agent:
    def __init__(self, entrance, model_access):
        self.door = entrance
        self.access = model_access
        self.traffic = entrance.visit.traffic

    def post(self, path=MESSAGES, *, token=None, headers=frozendict(), **body):
        headers = {"authorization": f"Bearer {token or self.access.token}", **headers}
        return self.door.http.post(self.door.url + path, json=body, headers=headers)

    async def call(self, path=MESSAGES, **options):
        async with self.post(path, **options) as response:
            return response.status, await response.text() + str(response.headers)


@asynccontextmanager
async def agent_of(model_access, **settings):
    async with door(Permit(model=model_access), **settings) as entrance:
        yield Agent(entrance, model_access)
