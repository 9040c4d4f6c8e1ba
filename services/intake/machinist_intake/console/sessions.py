"""A session is a cookie signed by the token that opened it, so any replica can check it.

The cookie does not hold the token and opens no route of the API. A new token ends its sessions.
"""

import hmac
import secrets
import time
from dataclasses import dataclass
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from machinist_intake.access import READ_ONLY, Role, Tokens, same

LIFETIME_S = 7 * 24 * 3600
_FORGED = "That form did not come from this console. Load the page again, and repeat it."


@dataclass(frozen=True)
class Session:
    role: Role
    form_token: str


class Sessions:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        # Cookies ignore the port, and two servers on one machine must not sign each other out.
        self._cookie = f"machinist-{self._sign('operator', 'cookie')[:8]}"

    def open(self, role: Role, request: Request, response: Response) -> None:
        claim = f"{role}.{int(time.time()) + LIFETIME_S}.{secrets.token_hex(8)}"
        scheme = request.headers.get("x-forwarded-proto", request.url.scheme)
        response.set_cookie(
            self._cookie,
            f"{claim}.{self._sign(role, f'session {claim}')}",
            max_age=LIFETIME_S,
            secure=scheme == "https",
            httponly=True,
            samesite="lax",  # a link from GitHub or a chat arrives signed in
        )

    def close(self, response: Response) -> None:
        response.delete_cookie(self._cookie, httponly=True)

    def of(self, request: Request) -> Session | None:
        claim, _, signature = request.cookies.get(self._cookie, "").rpartition(".")
        for role in self._tokens.by_role:
            if same(signature, self._sign(role, f"session {claim}")):
                is_alive = time.time() < int(claim.split(".")[1])
                return Session(role, self._sign(role, f"form {claim}")) if is_alive else None
        return None

    def _sign(self, role: Role, text: str) -> str:
        key = self._tokens.by_role[role].encode()
        return hmac.new(key, text.encode(errors="replace"), "sha256").hexdigest()


async def read_form(request: Request) -> dict[str, str]:
    """Refuses what another site had a browser send."""
    if site := request.headers.get("sec-fetch-site"):  # it holds behind a proxy that changes Host
        is_ours = site == "same-origin"
    else:
        origin = request.headers.get("origin")
        is_ours = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise HTTPException(403, _FORGED)
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


async def check_form(request: Request, session: Session, *, changes: bool) -> None:
    if changes and session.role != "operator":
        raise HTTPException(403, READ_ONLY)
    if not same((await read_form(request)).get("form_token", ""), session.form_token):
        raise HTTPException(403, _FORGED)
