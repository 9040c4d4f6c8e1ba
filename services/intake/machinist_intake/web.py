"""Intake's HTTP server: who may ask, how much they may send, and how errors read."""

import asyncio
import socket
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import override

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from machinist_events.outages import OUTAGES
from machinist_intake import api, problems, webhook
from machinist_intake.access import READ_ONLY, Tokens
from machinist_intake.catalog import Catalog
from machinist_intake.console.app import Console
from machinist_intake.console.histories import Histories
from machinist_intake.console.sessions import Sessions
from machinist_intake.jobs import Jobs
from machinist_intake.openapi_page import openapi_page
from machinist_intake.service import Intake

_BODY_BYTES_MAX = 100_000
_STOP_S = 3
_NOT_THE_CONSOLES = ("/api/", "/webhooks/", "/healthz", "/readyz", "/docs", "/openapi.json")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with none at all, our own forms' Origin would be null
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class App:
    catalog: Catalog
    _answer: ASGIApp
    _stopping: asyncio.Event

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._answer(scope, receive, send)

    async def serve(self, listener: socket.socket) -> None:
        """Until cancelled; requests that are under way then get a moment to finish."""
        config = uvicorn.Config(
            self,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # a login link holds a token
            timeout_graceful_shutdown=_STOP_S,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        try:
            with suppress(*OUTAGES):
                await self.catalog.current()  # or the first visitor would wait for the index
            await asyncio.shield(serving)
        finally:
            self._stopping.set()
            server.should_exit = True
            await serving


def make_app(intake: Intake, tokens: Tokens, webhook_secret: str, stopping: asyncio.Event) -> App:
    """`stopping` ends the console's streams, which would otherwise hold up a stop."""
    jobs, catalog = Jobs(intake), Catalog(intake.bus.statuses)
    sessions = Sessions(tokens)
    console = Console(jobs, catalog, Histories(intake.bus.log), tokens, sessions, stopping).app()
    machines = _for_machines(jobs, catalog, sessions, webhook_secret)

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        app = machines if scope["path"].startswith(_NOT_THE_CONSOLES) else console
        await app(scope, receive, send)

    return App(catalog, _with_headers(_guarded(either, tokens)), stopping)


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)

    return answer


def _for_machines(jobs: Jobs, catalog: Catalog, sessions: Sessions, webhook_secret: str) -> FastAPI:
    intake = jobs.intake
    app = FastAPI(
        title="Machinist",
        version=version("machinist-foreman"),
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "logs": False},  # they would hold queries and issues' text
    )
    app.include_router(api.routes(jobs, catalog))
    app.include_router(webhook.routes(intake, webhook_secret))
    for kind in problems.FORESEEN:
        app.add_exception_handler(kind, _explain)

    @app.get("/healthz", tags=["Probes"], summary="Whether the process is alive")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", tags=["Probes"], summary="Whether it can reach NATS")
    async def ready() -> dict[str, str]:
        if not intake.bus.client.is_connected:
            raise HTTPException(503, "NATS is out of reach.")
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    async def docs(request: Request) -> Response:
        request.state.session = sessions.of(request)
        return openapi_page(request, app.openapi())

    return app


def _guarded(app: ASGIApp, tokens: Tokens) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        scheme, _, given = headers.get("authorization", "").partition(" ")
        role = tokens.role_of(given) if scheme.lower() == "bearer" else None
        room_bytes = webhook.BODY_BYTES_MAX if path == webhook.PATH else _BODY_BYTES_MAX
        too_large = f"The body is over the limit of {room_bytes:,} bytes."

        async def receive_within_limit() -> Message:
            nonlocal room_bytes
            message = await receive()
            if (room_bytes := room_bytes - len(message.get("body", b""))) < 0:
                raise HTTPException(413, too_large)
            return message

        if path.startswith(api.PREFIX) and not role:
            detail = "The bearer token is missing or wrong. Use the server's worker.token."
            await _error(401, detail, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif path.startswith(api.PREFIX) and role == "reader" and scope["method"] != "GET":
            await _error(403, READ_ONLY)(scope, receive, send)
        elif int(headers.get("content-length", 0)) > room_bytes:
            await _error(413, too_large)(scope, receive, send)
        else:
            await app(scope, receive_within_limit, send)

    return guard


def _explain(_: Request, error: Exception) -> Response:
    return _error(*problems.explain(error), getattr(error, "headers", None))


def _error(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


class _Server(uvicorn.Server):
    @override
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command has its own handlers
