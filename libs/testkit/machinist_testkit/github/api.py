"""What holds for every API request: the token, the version, visibility and ETags.

A repository that the caller cannot see looks exactly like one that does not exist.
"""

import hashlib
import re
from urllib.parse import unquote

from machinist_testkit.github import account_routes, actions_routes, routes
from machinist_testkit.github.access import Caller
from machinist_testkit.github.apps import signer_of
from machinist_testkit.github.call import AccountCall, Call
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.routing import Route, Routes
from machinist_testkit.github.wire import RefusalError, Reply, Request, json_reply, not_found
from machinist_testkit.github.world import World
lazy from machinist_testkit.github import graph

API_VERSION = "2022-11-28"
REPOSITORY_ROUTES = Routes([*routes.ROUTES, *actions_routes.ROUTES])
REPOSITORY_PATH = re.compile(r"/(?:repos/(?P<name>[^/]+/[^/]+)|repositories/(?P<id>[0-9]+))(.*)")


def is_write(request: Request) -> bool:
    if request.path == "/graphql":
        return graph.is_mutation(request)
    return request.method not in ("GET", "HEAD")


def answer(world: World, request: Request) -> Reply:
    version = request.headers.get("x-github-api-version", API_VERSION)
    if version != API_VERSION:
        raise RefusalError(400, f"The API version {version} is not a supported version.")
    if (request.method, request.path) == ("POST", "/graphql"):
        return graph.answer(world, request, _caller(world, request))
    reply = _dispatch(world, request)
    return _conditional(request, reply) if (request.method, reply.status) == ("GET", 200) else reply


def _caller(world: World, request: Request) -> Caller:
    if "authorization" not in request.headers:
        return Caller()
    scheme, _, token = request.headers["authorization"].partition(" ")
    return world.authenticate(token if scheme.casefold() in ("bearer", "token") else "")


def _dispatch(world: World, request: Request) -> Reply:
    if found := account_routes.APP_ROUTES.find(request.method, request.raw_path):
        app = signer_of(world, request.headers.get("authorization", ""))
        return _handle(found[0], AccountCall(world, request, Caller()), app, *found[1])
    caller = _caller(world, request)
    if found := account_routes.ROUTES.find(request.method, request.raw_path):
        return _handle(found[0], AccountCall(world, request, caller), *found[1])
    call = Call(request, caller, *_locate(world, request, caller))
    if found := REPOSITORY_ROUTES.find(request.method, call.subpath):
        route, values = found
        if route.needs:
            call.permit(route.needs)
        return _handle(route, call, *values)
    raise not_found()


def _handle(route: Route, call: AccountCall, *arguments: object) -> Reply:
    result = route.handler(call, *arguments)
    if isinstance(result, Reply):
        return result
    return json_reply(result, route.status, call.reply_headers)


def _locate(world: World, request: Request, caller: Caller) -> tuple[Repository, str]:
    if found := REPOSITORY_PATH.fullmatch(request.raw_path):
        names = {str(each.id): each.full_name for each in world.repositories.values()}
        name = found["name"] or names.get(found["id"], "")
        if repository := world.visible_repository(unquote(name), caller):
            return repository, found[3]
    raise not_found()


def _conditional(request: Request, reply: Reply) -> Reply:
    """The tag covers the body alone, so a full page stays fresh when a next page appears."""
    tag = f'"{hashlib.sha256(reply.body).hexdigest()}"'
    headers = {"etag": f"W/{tag}"}
    if tag in request.headers.get("if-none-match", ""):
        return Reply(304, headers)
    return Reply(reply.status, {**reply.headers, **headers}, reply.body)
