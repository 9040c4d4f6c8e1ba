"""Intake's front door: the socket, the tokens and the application behind them."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from machinist_cli.control_plane import token_file, url_file
from machinist_cli.home import Home
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_intake import web
from machinist_intake.access import Role, Tokens
from machinist_intake.service import Intake


def open_front(
    home: Home,
    intake: Intake,
    listen: str | None,
    stack: AsyncExitStack,
    *,
    is_attended: bool,
    as_role: Role = "operator",
) -> Callable[[], Coroutine[Any, Any, None]]:
    """`is_attended` says that a person reads our output, and no collector of logs."""
    secret = os.environ.get("MACHINIST_WEBHOOK_SECRET", "").strip()
    tokens, stopping = _tokens(home), asyncio.Event()
    app = web.make_app(intake, tokens, secret, stopping)
    listener, url = _bind(listen or home.settings.server.listen)
    stack.enter_context(listener)
    url_file(home).parent.mkdir(exist_ok=True)
    url_file(home).write_text(url)
    if as_role == "operator":
        say(f"Listening on {url}; the API's token is in {token_file(home)}.")
    link = f"{url}/login?{urlencode({'token': tokens.by_role[as_role]})}"
    say(f"Console: {link if is_attended else url}")
    return partial(web.serve, app, listener, stopping)


def _tokens(home: Home) -> Tokens:
    tokens: dict[Role, str] = {"operator": _token_in(token_file(home))}
    reader_file = home.settings.server.reader_token_file or home.path / "server/reader.token"
    with suppress(OSError):  # a read-only Secret without this file means that there is no reader
        _provide(reader_file)
    if reader_file.exists() and reader_file.stat().st_size:
        tokens["reader"] = _token_in(reader_file)
    if tokens.get("reader") == tokens["operator"]:
        raise FaultError(
            f"The read-only token in {reader_file} is the same as the full one",
            "Delete the file to get a new one.",
        )
    return Tokens(frozendict(tokens))


def _provide(file: Path) -> None:
    if not (file.exists() and file.stat().st_size):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(secrets.token_urlsafe(32))


def _token_in(file: Path) -> str:
    _provide(file)
    if not (token := file.read_text(encoding="utf-8-sig").strip()):
        raise FaultError(f"The API token in {file} is empty", "Delete the file to get a new one.")
    return token


def _bind(listen: str) -> tuple[socket.socket, str]:
    host, _, port = listen.rpartition(":")
    try:
        family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
        listener = socket.create_server((host.strip("[]") or "127.0.0.1", int(port)), family=family)
    except (OSError, ValueError, OverflowError) as error:
        raise FaultError(
            f"Cannot listen on {listen} ({error})", "Give a free HOST:PORT with --listen."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    local = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    return listener, f"http://{local}:{listener.getsockname()[1]}"
