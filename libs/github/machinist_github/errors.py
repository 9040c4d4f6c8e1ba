"""What GitHub's refusals mean, and what a user can do about each."""

import time
from typing import Any

import httpx
import msgspec

from machinist_events.faults import FaultError
from machinist_events.pause import PAUSE_S_MAX

NO_SUCH_APP = "Integration not found"  # comes with a 404
ACTIONS_PULLS_REMEDY = (
    "Set the secret MACHINIST_TOKEN to a personal token, whose pull requests also start your "
    'checks. Or turn on "Allow GitHub Actions to create and approve pull requests" in the '
    "repository's settings, under Actions."
)
_BLIND_PAUSE_S = 60


class GitHubError(FaultError):
    def __init__(self, response: httpx.Response, remedy: str | None = None) -> None:
        self.status = response.status_code
        self.message = _message(response)
        request = response.request
        outage = response.is_server_error or "something went wrong" in self.message.lower()
        super().__init__(
            f"GitHub answered {request.method} {request.url.path} with {self.status}: "
            f"{self.message}",
            "Wait until GitHub is back." if outage else remedy or _remedy(response),
            kind="transient" if outage else "permanent",
        )

    @property
    def is_gone(self) -> bool:
        """Whether what was asked for has been moved or deleted."""
        return self.status in (httpx.codes.MOVED_PERMANENTLY, httpx.codes.GONE)


def unreachable(url: httpx.URL, error: Exception) -> FaultError:
    return FaultError(
        f"Cannot reach GitHub at {url.scheme}://{url.netloc.decode()} "
        f"({str(error) or type(error).__name__})",
        "Set SSL_CERT_FILE to the certificate of the authority that signed the server's."
        if "CERTIFICATE_VERIFY_FAILED" in str(error)
        else "Check the network and github.api_url.",
        kind="transient",
    )


def rejects_credential(response: httpx.Response) -> bool:
    return response.status_code == httpx.codes.UNAUTHORIZED or _message(response) == NO_SUCH_APP


def pause_asked_s(response: httpx.Response) -> float | None:
    """How long to wait, if this answer is any of the forms that a rate limit takes."""
    headers = response.headers
    retry_after = headers.get("retry-after", "")
    spent = headers.get("x-ratelimit-remaining") == "0"
    if response.status_code == httpx.codes.FORBIDDEN:
        limited = bool(retry_after) or spent or "rate limit" in _message(response).lower()
    elif response.url.path.endswith("/graphql") and response.is_success:
        limited = any("RATE_LIMIT" in str(error.get("type")) for error in _problem(response).errors)
    else:
        limited = response.status_code == httpx.codes.TOO_MANY_REQUESTS
    if not limited:
        return None
    if retry_after.isdecimal():
        pause_s = float(retry_after)
    elif spent and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        pause_s = float(reset) - time.time() + 1
    else:
        pause_s = _BLIND_PAUSE_S
    return min(max(pause_s, 1), PAUSE_S_MAX)


class _Problem(msgspec.Struct):
    message: str = ""
    errors: list[dict[str, Any]] = []


def _problem(response: httpx.Response) -> _Problem:
    try:
        return msgspec.json.decode(response.content, type=_Problem)
    except ValueError, RecursionError:
        return _Problem()


def _message(response: httpx.Response) -> str:
    problem = _problem(response)
    details = (error.get("message") or error.get("code") for error in problem.errors)
    return "; ".join(map(str, filter(None, (problem.message, *details)))) or response.reason_phrase


def _remedy(response: httpx.Response) -> str:
    if response.is_redirect:
        return "The repository or the issue has moved: use its new address."
    if "Actions is not permitted to create" in _message(response):
        return ACTIONS_PULLS_REMEDY
    if needed := response.headers.get("x-accepted-github-permissions"):
        return f"Give the token or the App these permissions: {needed}."
    return "Check that it exists, and that the token may write contents, issues and pull requests."
