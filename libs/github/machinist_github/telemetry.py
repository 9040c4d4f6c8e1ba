"""The span and the metrics of one request to GitHub, and the quota that its answer shows.

A URL can hold a label's text or a download's signature, so only its shape is recorded.
"""

import re
import time
from collections.abc import Awaitable

import httpx

from machinist_telemetry.metrics import GITHUB_DURATION, QUOTA_LIMIT, QUOTA_REMAINING
from machinist_telemetry.outlets import OUTLETS
from machinist_telemetry.spans import span

_REPOSITORY = re.compile(r"/repos/([^/]+)/([^/]+)")
_TAKES_A_NAME = re.compile(r"/(branches(?=/)).*|/(labels|collaborators|commits)/[^/]+")
_NOT_A_WORD = re.compile(r"/(?![a-z_-]+(?:/|$))[^/]+")
_RESOURCES = ("core", "graphql", "search")


async def observed(
    request: httpx.Request, api_url: str, exchange: Awaitable[httpx.Response]
) -> httpx.Response:
    if not (OUTLETS.spans or OUTLETS.metrics):
        return await exchange
    api, url = httpx.URL(api_url), request.url
    is_api = url.netloc == api.netloc
    path = url.raw_path.decode().partition("?")[0].removeprefix(api.path.rstrip("/"))
    found = _REPOSITORY.match(path) if is_api else None
    owner, name = (found[1].lower(), found[2].lower()) if found else (None, None)
    template = template_of(path) if is_api else None
    about: dict[str, str | int | None] = {
        "http.request.method": request.method,
        "machinist.upstream": "github",
        "server.address": url.host,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
        "url.template": template,
    }
    vcs = {"vcs.provider.name": "github", "vcs.owner.name": owner, "vcs.repository.name": name}
    started = time.monotonic()
    with span(f"{request.method} {template or ''}".strip(), vcs, "CLIENT") as call:
        try:
            response = await exchange
            about["http.response.status_code"] = response.status_code
            about["error.type"] = str(response.status_code) if response.is_error else None
        except Exception as error:
            about["error.type"] = type(error.__cause__ or error).__name__
            raise
        finally:
            call.note(about)
            GITHUB_DURATION.record(time.monotonic() - started, about)
    _note_quota(response.headers, owner)
    return response


def template_of(path: str) -> str:
    found = _REPOSITORY.match(path)
    start, rest = ("/repos/{owner}/{repo}", path[found.end() :]) if found else ("", path)
    return start + _NOT_A_WORD.sub("/{id}", _TAKES_A_NAME.sub(r"/\1\2/0", rest))


def _note_quota(headers: httpx.Headers, owner: str | None) -> None:
    """An App has one quota for each owner that has installed it."""
    resource = headers.get("x-ratelimit-resource", "core")
    counts = [headers.get(f"x-ratelimit-{name}", "") for name in ("remaining", "limit")]
    if resource in _RESOURCES and all(re.fullmatch(r"[0-9]{1,9}", count) for count in counts):
        quota = {"machinist.github.resource": resource, "vcs.owner.name": owner}
        for metric, count in zip((QUOTA_REMAINING, QUOTA_LIMIT), counts, strict=True):
            metric.record(int(count), quota)
