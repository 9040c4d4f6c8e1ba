"""Intake's HTTP server: who may ask, how much they may send, and how errors read."""

import asyncio
import hmac
import socket
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from typing import override

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from machinist_events.faults import FaultError, NoRecordError
from machinist_events.outages import OUTAGES
from machinist_intake import api, webhook
from machinist_intake.openapi_page import openapi_page
from machinist_intake.service import Intake

_BODY_BYTES_MAX = 100_000
_STOP_S = 3


def make_app(intake: Intake, token: str, webhook_secret: str) -> ASGIApp:
    app = FastAPI(
        title="Machinist", version=version("machinist-foreman"), docs_url=None, redoc_url=None
    )
    app.include_router(api.routes(intake))
    app.include_router(webhook.routes(intake, webhook_secret))
    for kind in (FaultError, RequestValidationError, *OUTAGES):
        app.add_exception_handler(kind, _explain)

    @app.get("/healthz", tags=["Probes"], summary="Whether the process is alive")
    async def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz", tags=["Probes"], summary="Whether it can reach NATS")
    async def ready() -> dict[str, str]:
        if not intake.bus.client.is_connected:
            raise HTTPException(503, "NATS is out of reach.")
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def root() -> Response:
        return RedirectResponse("docs")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return HTMLResponse(openapi_page(app.openapi()))

    return _guarded(app, token)


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        headers, path = Headers(scope=scope), scope["path"]
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_let_in = scheme.lower() == "bearer" and hmac.compare_digest(
            given.strip().encode(), token.encode()
        )
        room_bytes = webhook.BODY_BYTES_MAX if path == webhook.PATH else _BODY_BYTES_MAX
        too_large = f"The body is over the limit of {room_bytes:,} bytes."

        async def receive_within_limit() -> Message:
            nonlocal room_bytes
            message = await receive()
            if (room_bytes := room_bytes - len(message.get("body", b""))) < 0:
                raise HTTPException(413, too_large)
            return message

        if path.startswith(api.PREFIX) and not is_let_in:
            detail = "The bearer token is missing or wrong. Use the server's worker.token."
            await _error(401, detail, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
        elif int(headers.get("content-length", 0)) > room_bytes:
            await _error(413, too_large)(scope, receive, send)
        else:
            await app(scope, receive_within_limit, send)

    return guard


def _explain(_: Request, error: Exception) -> Response:
    match error:
        case NoRecordError():
            return _error(404, str(error))
        case FaultError(fault=fault):
            return _error(400 if fault.kind == "permanent" else 503, str(error))
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            return _error(400, " ".join(faults))
    return _error(503, "NATS does not answer. Try again.")


def _error(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


class _Server(uvicorn.Server):
    @override
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # the command has its own handlers


async def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until cancelled; requests that are under way then get a moment to finish."""
    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=_STOP_S
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
