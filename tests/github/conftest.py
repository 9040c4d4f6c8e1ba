from contextlib import AsyncExitStack

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from machinist_config import settings
from machinist_config.values import Duration
from machinist_github.session import open_github

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


@pytest.fixture
def shop(github):
    repository = github.create_repository("acme/shop", private=True)
    repository.open_issue("Add tags")
    return repository


@pytest.fixture
def no_proxy(monkeypatch):
    for name in _PROXY_VARIABLES:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as opened:
        yield opened


@pytest.fixture
def sign_in(github, stack, tmp_path):
    """As the machine user, or as `app`."""

    async def sign_in(rights="write", *, app=None, bus=None, say=print, token=None, **table):
        table = {"api_url": github.api_url, "write_interval": Duration(0)} | table
        if app:
            (tmp_path / "app.pem").write_text(app.private_key)
            table = {"app_id": app.id, "private_key_file": tmp_path / "app.pem"} | table
        elif token is None:
            token = github.token
        opened = open_github(settings.GitHub(**table), rights, say, bus, token)
        return await stack.enter_async_context(opened)

    return sign_in


@pytest.fixture
def serve(stack):
    """A loopback server for what the stand-in does not do. `answer` may give plain JSON."""

    async def serve(answer, **options):
        async def handle(request):
            reply = answer(request)
            return reply if isinstance(reply, web.StreamResponse) else web.json_response(reply)

        server = RawTestServer(handle)
        await server.start_server(**options)
        stack.push_async_callback(server.close)
        return str(server.make_url(""))

    return serve
