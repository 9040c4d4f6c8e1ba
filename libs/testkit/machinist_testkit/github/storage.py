"""Where logs and artifacts are served from: another origin, which must never see a token."""

import secrets

from machinist_testkit.github.wire import Reply, Request
from machinist_testkit.github.world import World

PREFIX = "/_storage/"
LINK_LIFE_S = 60


def is_storage(request: Request) -> bool:
    return request.path.startswith(PREFIX)


def redirect_to(world: World, content: bytes, media_type: str) -> Reply:
    path = f"{PREFIX}{secrets.token_hex(8)}"
    world.stored[path] = world.now(LINK_LIFE_S), Reply(200, {"content-type": media_type}, content)
    return Reply(302, {"location": f"{world.storage_url}{path}"})


def answer(world: World, request: Request) -> Reply:
    if "authorization" in request.headers:
        return Reply(401, body=b"A signed link takes no credentials.")
    expires_at, reply = world.stored.get(request.path, ("", Reply(404)))
    return reply if world.now() < expires_at else Reply(403, body=b"The link has expired.")
