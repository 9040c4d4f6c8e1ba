"""Intake's front door: the socket, the tokens and the application behind them."""

import os
import secrets
import socket
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from machinist_cli.control_plane import token_file, url_file
from machinist_cli.home import Home
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_intake import web
from machinist_intake.service import Intake


def open_front(
    home: Home, intake: Intake, listen: str | None, stack: AsyncExitStack, *, is_attended: bool
) -> Callable[[], Coroutine[Any, Any, None]]:
    """`is_attended` says that a person reads our output, and no collector of logs."""
    secret = os.environ.get("MACHINIST_WEBHOOK_SECRET", "").strip()
    app = web.make_app(intake, _api_token(home), secret)
    return partial(web.serve, app, stack.enter_context(_bind(home, listen)))


def _api_token(home: Home) -> str:
    file = token_file(home)
    file.parent.mkdir(parents=True, exist_ok=True)
    if not (file.exists() and file.stat().st_size):
        file.touch(mode=0o600)
        file.write_text(secrets.token_urlsafe(32))
    if not (token := file.read_text(encoding="utf-8-sig").strip()):
        raise FaultError(f"The API token in {file} is empty", "Delete the file to get a new one.")
    return token


def _bind(home: Home, listen: str | None) -> socket.socket:
    listen = listen or home.settings.server.listen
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
    url = f"http://{local}:{listener.getsockname()[1]}"
    url_file(home).parent.mkdir(exist_ok=True)
    url_file(home).write_text(url)
    say(f"Listening on {url}; the API's token is in {token_file(home)}.")
    return listener
