"""An HTTP server on loopback, in a thread of its own.

Each request is answered on a worker thread, so one that waits holds up no other.
"""

import asyncio
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from aiohttp import web

from machinist_testkit.github.wire import Reply, Request

BODY_BYTES_MAX = 512 * 1024 * 1024
WORKERS_MAX = 64
WAIT_S = 30
GRACE_S = 2


@contextmanager
def serving(listeners: list[socket.socket], respond: Callable[[Request], Reply]) -> Iterator[None]:
    workers = ThreadPoolExecutor(WORKERS_MAX, "fake-github")

    async def handle(incoming: web.Request) -> web.Response:
        headers = {name.lower(): value for name, value in incoming.headers.items()}
        try:
            body = await incoming.read()  # aiohttp undoes chunking and gzip
        except ConnectionError:
            return web.Response(status=400)
        request = Request(incoming.method, incoming.raw_path, headers, body)
        reply = await loop.run_in_executor(workers, respond, request)
        return web.Response(status=reply.status, headers=reply.headers, body=reply.body)

    async def start() -> None:
        await runner.setup()
        for listener in listeners:
            await web.SockSite(runner, listener).start()

    application = web.Application(client_max_size=BODY_BYTES_MAX)
    application.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=GRACE_S)
    with closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever, name="fake-github", daemon=True)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(start(), loop).result(WAIT_S)
            yield
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result(WAIT_S)
            loop.call_soon_threadsafe(loop.stop)
            thread.join(WAIT_S)
            workers.shutdown(wait=False, cancel_futures=True)
