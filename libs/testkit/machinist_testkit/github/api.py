"""What holds for every API request: the token, the version, visibility and ETags.

A repository that the caller cannot see looks exactly like one that does not exist.
"""

import hashlib
import re
from urllib.parse import unquote

from machinist_testkit.github import shapes
from machinist_testkit.github.call import Call, signed_in
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.routes import ROUTES
from machinist_testkit.github.wire import RefusalError, Reply, Request, json_reply, not_found
from machinist_testkit.github.world import World
lazy from machinist_testkit.github import graph

API_VERSION = "2022-11-28"
REPOSITORY_PATH = re.compile(r"/(?:repos/(?P<name>[^/]+/[^/]+)|repositories/(?P<id>[0-9]+))(.*)")


def is_write(request: Request) -> bool:
    if request.path == "/graphql":
        return graph.is_mutation(request)
    return request.method not in ("GET", "HEAD")


def answer(world: World, request: Request) -> Reply:
    version = request.headers.get("x-github-api-version", API_VERSION)
    if version != API_VERSION:
        raise RefusalError(400, f"The API version {version} is not a supported version.")
    login = _caller(world, request)
    match request.method, request.path:
        case "POST", "/graphql":
            return graph.answer(world, request, signed_in(login))
        case "GET", "/user":
            reply = json_reply(shapes.profile(world, signed_in(login)))
        case _:
            reply = _dispatch(world, request, login)
    return _conditional(request, reply) if request.method == "GET" else reply


def _caller(world: World, request: Request) -> str | None:
    if "authorization" not in request.headers:
        return None
    scheme, _, token = request.headers["authorization"].partition(" ")
    return world.authenticate(token if scheme.casefold() in ("bearer", "token") else "")


def _dispatch(world: World, request: Request, login: str | None) -> Reply:
    repository, subpath = _locate(world, request, login)
    call = Call(request, login, repository, subpath)
    for route in ROUTES:
        if route.method == request.method and (found := route.pattern.fullmatch(subpath)):
            document = route.handler(call, *map(unquote, found.groups()))
            return json_reply(document, route.status, call.reply_headers)
    raise not_found()


def _locate(world: World, request: Request, login: str | None) -> tuple[Repository, str]:
    if found := REPOSITORY_PATH.fullmatch(request.raw_path):
        names = {str(each.id): each.full_name for each in world.repositories.values()}
        name = found["name"] or names.get(found["id"], "")
        if repository := world.visible_repository(unquote(name), login):
            return repository, found[3]
    raise not_found()


def _conditional(request: Request, reply: Reply) -> Reply:
    """The tag covers the body alone, so a full page stays fresh when a next page appears."""
    tag = f'"{hashlib.sha256(reply.body).hexdigest()}"'
    headers = {"etag": f"W/{tag}"}
    if tag in request.headers.get("if-none-match", ""):
        return Reply(304, headers)
    return Reply(reply.status, {**reply.headers, **headers}, reply.body)
