"""What a request shows to GitHub, and where the user's own token is found."""

import os
import subprocess
from contextlib import suppress
from typing import Protocol

from machinist_events.faults import FaultError
from machinist_github.addresses import web_host

_REMEDY = "Set GITHUB_TOKEN to a valid token, or run `gh auth login`."


class Credential(Protocol):
    scope: str  # credentials of one scope get the same answers
    remedy: str  # for when GitHub does not accept it
    expires: bool  # whether a refused token can be replaced

    async def token(self, refused: str | None = None) -> str | None:
        """The token to use now. `refused` is one that GitHub has just turned down."""


class FixedToken:
    scope = ""
    remedy = _REMEDY
    expires = False

    def __init__(self, token: str | None) -> None:
        self._token = token

    async def token(self, refused: str | None = None) -> str | None:
        return self._token


def find_token(api_url: str, *, required: bool = True) -> str | None:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        with suppress(OSError, subprocess.SubprocessError):
            command = ["gh", "auth", "token", "--hostname", web_host(api_url)]
            token = subprocess.run(
                command, capture_output=True, text=True, check=True, timeout=10
            ).stdout.strip()
    if required and not token:
        raise FaultError("There is no GitHub token", _REMEDY)
    if not (token.isascii() and token.isprintable()):
        raise FaultError("The GitHub token holds characters that no token has", _REMEDY)
    return token or None
