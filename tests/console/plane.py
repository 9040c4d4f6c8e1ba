"""A control plane in this process, with logs that the state machine wrote and no worker."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

import httpx

from machinist_cli.front import tokens_of
from machinist_cli.home import Home
from machinist_cli.sockets import listen_on
from machinist_cli.wiring import open_plant, orchestrator, running
from machinist_config.settings import GitHub, Settings
from machinist_events.log import Position
from machinist_intake.service import Intake
from machinist_intake.web import make_app
from machinist_orchestrator.rebuild import rebuild
from tests.audit.logs import stored

HERE = "/issues/acme/shop/1"


@dataclass
class Plane:
    home: Home
    intake: Intake
    stack: AsyncExitStack

    @property
    def bus(self):
        return self.intake.bus

    async def holds(self, *tables):
        for table in tables:
            await self.bus.log.restore(table.run.issue.ref, Position(), stored(table))
        await rebuild(self.bus)

    async def replica(self):
        """Another intake on the same tokens: its application and its URL."""
        app = make_app(self.intake, tokens_of(self.home), "", asyncio.Event())
        listener, url = listen_on("127.0.0.1:0")
        await self.stack.enter_async_context(running(app.serve(listener)))
        return app, url

    async def visitor(self, role="reader"):
        """Signed in to a replica of its own, and with the API's token too."""
        token, (_, url) = tokens_of(self.home).by_role[role], await self.replica()
        headers = {"Authorization": f"Bearer {token}"}
        http = httpx.AsyncClient(
            base_url=url, headers=headers, trust_env=False, verify=False, timeout=60
        )
        await self.stack.enter_async_context(http)
        await http.get("/login", params={"token": token})
        return http


@asynccontextmanager
async def open_plane(folder, github):
    home = Home(folder, Settings(github=GitHub(api_url=github.api_url)))
    async with (
        home.bus(None) as bus,
        open_plant(home, bus, "read", github.token) as plant,
        running((await orchestrator(home, bus)).serve()),
        AsyncExitStack() as stack,
    ):
        yield Plane(home, Intake(plant.reception(), plant.watch()), stack)
