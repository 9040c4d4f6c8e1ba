"""Intake's front door: the socket, the tokens and the application behind them."""

import asyncio
import os
import secrets
import socket
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from machinist_cli.audit.files import create_secret
from machinist_cli.control_plane import token_file, url_file
from machinist_cli.home import Home
from machinist_cli.sockets import listen_on
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_intake import web
from machinist_intake.access import Role, Tokens
from machinist_intake.service import Intake


@dataclass(frozen=True)
class Front:
    link: str = field(repr=False)  # whoever follows it is signed in to the console
    _app: web.App
    _listener: socket.socket

    async def __call__(self) -> None:
        await self._app.serve(self._listener)


def open_front(
    home: Home,
    intake: Intake,
    listen: str | None,
    stack: AsyncExitStack,
    *,
    is_attended: bool,
    as_role: Role = "operator",
) -> Front:
    """`is_attended` says that a person reads our output, and no collector of logs."""
    secret = os.environ.get("MACHINIST_WEBHOOK_SECRET", "").strip()
    tokens = tokens_of(home)
    app = web.make_app(intake, tokens, secret, asyncio.Event())
    listener, url = listen_on(listen or home.settings.server.listen)
    stack.enter_context(listener)
    url_file(home).parent.mkdir(exist_ok=True)
    url_file(home).write_text(url)
    if as_role == "operator":
        say(f"Listening on {url}; the API's token is in {token_file(home)}.")
    link = f"{url}/login?{urlencode({'token': tokens.by_role[as_role]})}"
    say(f"Console: {link if is_attended else url}")
    return Front(link, app, listener)


def tokens_of(home: Home) -> Tokens:
    """A reader's file that is missing and cannot be made, as in a Secret, means no reader."""
    if not (full := _token_in(token_file(home))):
        raise FaultError(
            f"There is no API token in {token_file(home)}, and none can be written there",
            "Put one there, or correct server.worker_token_file.",
        )
    tokens: dict[Role, str] = {"operator": full}
    reader_file = home.settings.server.reader_token_file or home.path / "server/reader.token"
    if (reader := _token_in(reader_file)) == full:
        raise FaultError(
            f"The read-only token in {reader_file} is the same as the full one",
            "Delete the file to get a new one.",
        )
    return Tokens(frozendict(tokens | {"reader": reader} if reader else tokens))


def _token_in(file: Path) -> str | None:
    with suppress(OSError):
        _provide(file)
    if not os.path.lexists(file):
        return None
    try:
        token = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError) as error:
        raise FaultError(
            f"Cannot read the token in {file} ({error})", "Delete the file to get a new one."
        ) from error
    if not (token.isascii() and token.isprintable()):  # or no header could carry it
        raise FaultError(
            f"The token in {file} is not one line of ASCII", "Delete the file to get a new one."
        )
    return token or None


def _provide(file: Path) -> None:
    if file.exists():
        if file.read_bytes().strip():
            return
        file.unlink()
    file.parent.mkdir(parents=True, exist_ok=True)
    create_secret(file, secrets.token_urlsafe(32).encode())
