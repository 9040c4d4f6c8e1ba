"""`/healthz` and `/readyz` for a service that has no other use for HTTP."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def probes(listener: socket.socket, is_ready: Callable[[], bool]) -> AsyncIterator[None]:
    async def answer(request: web.Request) -> web.Response:
        if request.path == "/readyz" and not is_ready():
            return web.json_response({"detail": "Starting, or NATS is out of reach."}, status=503)
        return web.json_response({"status": "ok"})

    app = web.Application()
    app.add_routes([web.get("/healthz", answer), web.get("/readyz", answer)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
