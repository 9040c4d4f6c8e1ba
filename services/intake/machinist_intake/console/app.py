"""The console's routes. All but the login page and its assets are behind a session."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from machinist_events.log import DamagedLogError
from machinist_intake import problems
from machinist_intake.access import Tokens
from machinist_intake.catalog import Catalog
from machinist_intake.console import live
from machinist_intake.console.asking import NOWHERE, issue_in
from machinist_intake.console.histories import Histories
from machinist_intake.console.issue_pages import IssuePages
from machinist_intake.console.list_pages import ListPages
from machinist_intake.console.rendering import ASSETS, asset, page, path_of
from machinist_intake.console.sessions import Sessions, check_form, read_form
from machinist_intake.jobs import Jobs

type _Handler = Callable[[Request], Awaitable[Response]]

_ISSUE = "/issues/{owner}/{name}/{number}"
_LOCAL = re.compile(r"/(\w[\w./-]*)?(\?[\w.=&%+-]*)?", re.ASCII)


@dataclass(frozen=True)
class Console:
    jobs: Jobs
    catalog: Catalog
    histories: Histories
    tokens: Tokens
    sessions: Sessions
    stopping: asyncio.Event

    def app(self) -> Starlette:
        """Not FastAPI, whose own telemetry would record the query of a login link."""
        intake, lists = self.jobs.intake, ListPages(self.catalog)
        mirrors = intake.reception.admission.mirrors
        issue = IssuePages(self.jobs, self.histories, intake.bus.blobs, mirrors)
        pages: dict[str, _Handler] = {
            "/": lists.board,
            "/totals": lists.totals,
            "/live": self._live,
            "/blobs/{digest}": issue.blob_file,
            _ISSUE: issue.overview,
            f"{_ISSUE}/diff": issue.changes,
            f"{_ISSUE}/diff.txt": issue.patch_file,
            f"{_ISSUE}/events": issue.events,
            f"{_ISSUE}/events.txt": issue.log_file,
            f"{_ISSUE}/steps/{{seq}}": issue.step,
            f"{_ISSUE}/live": self._live,
        }
        forms: dict[str, _Handler] = {
            "/logout": self._logout,
            f"{_ISSUE}/cancel": self._cancel,
            f"{_ISSUE}/assign": self._assign,
        }
        routes = [
            Route("/login", self._login, methods=["GET", "POST"]),
            Route("/static/{name}", _static),
            *(Route(path, self._signed_in(show)) for path, show in pages.items()),
            *(Route(path, self._signed_in(do), methods=["POST"]) for path, do in forms.items()),
        ]
        handlers = dict.fromkeys(problems.FORESEEN, self._problem)
        return Starlette(routes=routes, exception_handlers=handlers)

    def _signed_in(self, handler: _Handler) -> _Handler:
        async def guard(request: Request) -> Response:
            if not (session := self.sessions.of(request)):
                here = f"{request.scope['path']}?{request.url.query}".removesuffix("?")
                return _ask_for_token(request, here if request.method == "GET" else "/")
            request.state.session = session
            if request.method == "POST":
                await check_form(request, session, changes=handler != self._logout)
            return await handler(request)

        return guard

    async def _login(self, request: Request) -> Response:
        """A token is always answered by a redirect, which takes it out of the address bar."""
        given = await read_form(request) if request.method == "POST" else request.query_params
        then = given["next"] if _LOCAL.fullmatch(given.get("next", "")) else "/"
        if "token" not in given:
            return _ask_for_token(request, then, is_refused="refused" in given)
        if role := self.tokens.role_of(given["token"]):
            self.sessions.open(role, request, response := RedirectResponse(then, 303))
            return response
        if request.method == "POST":
            return _ask_for_token(request, then, is_refused=True)
        return RedirectResponse("/login?refused", 303)

    async def _logout(self, _: Request) -> Response:
        self.sessions.close(response := RedirectResponse("/", 303))
        return response

    async def _cancel(self, request: Request) -> Response:
        await self.jobs.cancel(issue := issue_in(request), "a person at the console")
        return RedirectResponse(path_of(issue), 303)

    async def _assign(self, request: Request) -> Response:
        before = await self.jobs.status(issue := issue_in(request))
        await self.jobs.submit(issue)
        if before.resting and (await self.jobs.status(issue)).run == before.run:
            raise HTTPException(409, f"{issue} is ready, with nothing new. Comment on it first.")
        return RedirectResponse(path_of(issue), 303)

    async def _live(self, request: Request) -> Response:
        bus, only = self.jobs.intake.bus, issue_in(request) if request.path_params else None
        version = partial(self.histories.length, only) if only else self._catalog_version
        return StreamingResponse(
            live.stream(bus, only, version, self.stopping),
            media_type="text/event-stream",
            headers={"X-Accel-Buffering": "no"},
        )

    async def _catalog_version(self) -> int:
        return (await self.catalog.current()).version

    async def _problem(self, request: Request, error: Exception) -> Response:
        status, detail = problems.explain(error)
        request.state.session = self.sessions.of(request)
        back = request.scope["path"].rpartition("/")[0] if request.method == "POST" else ""
        detail = NOWHERE if detail == "Not Found" else detail
        back = back if _LOCAL.fullmatch(back) else None
        is_damaged = isinstance(error, DamagedLogError)
        log = f"{path_of(issue_in(request))}/events.txt" if is_damaged else None
        return page(request, "problem", status, status=status, detail=detail, back=back, log=log)


def _ask_for_token(request: Request, then: str, *, is_refused: bool = False) -> Response:
    return page(request, "login", 401, next=then, is_refused=is_refused)


async def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(404, NOWHERE)
    return Response(asset(name), 200, {"Cache-Control": "max-age=86400"}, ASSETS[name])
