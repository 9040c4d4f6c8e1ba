"""The user's GitHub token."""

import os
import subprocess
from contextlib import suppress

from machinist_events.faults import FaultError
from machinist_github.addresses import web_host

_REMEDY = "Set GITHUB_TOKEN to a valid token, or run `gh auth login`."


def find_token(api_url: str) -> str:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not token:
        with suppress(OSError, subprocess.SubprocessError):
            command = ["gh", "auth", "token", "--hostname", web_host(api_url)]
            token = subprocess.run(
                command, capture_output=True, text=True, check=True, timeout=10
            ).stdout.strip()
    if not token:
        raise FaultError("There is no GitHub token", _REMEDY)
    if not (token.isascii() and token.isprintable()):
        raise FaultError("The GitHub token holds characters that no token has", _REMEDY)
    return token
