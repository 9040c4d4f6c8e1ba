import asyncio
import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from aiohttp import web

from machinist_config.gateway import MirrorSettings
from machinist_events.faults import FaultError
from tests.gateway.harness import Names, door, site
from tests.gateway.index import Index

TOKEN = "mirror-token-that-stays-outside"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
INSTALLS = {
    "pip": ("pip install --disable-pip-version-check --target out tiny", "out/tiny.py"),
    "uv": (f"uv pip install --no-config -p {sys.executable} --target out tiny", "out/tiny.py"),
    "npm": ("npm install --no-update-notifier @acme/tiny", "node_modules/@acme/tiny/index.js"),
}


async def install(tool, folder, env):
    if not shutil.which(tool, path=PATH):
        pytest.skip(f"{tool} is not installed")
    command, installed = INSTALLS[tool]
    (folder / "package.json").write_text("{}")
    env = {"PATH": PATH, "HOME": str(folder), "PIP_CONFIG_FILE": os.devnull} | env
    result = await asyncio.to_thread(
        subprocess.run, command.split(), cwd=folder, env=env, capture_output=True, timeout=30
    )
    assert (folder / installed).exists(), result.stderr.decode()


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "token"
    path.write_bytes(b"\xef\xbb\xbf" + TOKEN.encode() + b"\r\n")
    return path


@asynccontextmanager
async def mirrored(handler, token_file):
    async with site(handler) as server:
        python = MirrorSettings(url=f"{server.url}/pypi/simple", token_file=token_file)
        npm = MirrorSettings(url=f"{server.url}/npm/", token_file=token_file)
        async with door(python_mirror=python, npm_mirror=npm) as entrance:
            yield entrance, server


async def ask(entrance, path, method="GET"):
    host = entrance.url.removeprefix("http://")
    return (
        await entrance.ask(f"{method} {path} HTTP/1.1\r\nhost: {host}\r\n\r\n".encode())
    ).decode()


@pytest.mark.parametrize("tool", INSTALLS)
async def test_an_installer_works_through_the_proxy(tool, tmp_path, authority):
    known = Names({"index.test": "127.0.0.1"})
    async with (
        site(Index(), tls=authority.tls) as server,
        door(private_hosts=["index.test"], names=known) as entrance,
    ):
        url = f"https://index.test:{server.port}"
        env = dict.fromkeys(["PIP_INDEX_URL", "UV_DEFAULT_INDEX"], f"{url}/pypi/simple")
        env |= dict.fromkeys(["PIP_CERT", "SSL_CERT_FILE", "npm_config_cafile"], authority.file)
        env |= {"npm_config_registry": f"{url}/npm/"}
        await install(tool, tmp_path, env | entrance.gateway.sandbox_env(entrance.url))
    assert entrance.visit.traffic.hosts == {f"index.test:{server.port}"}


@pytest.mark.parametrize("tool", INSTALLS)
async def test_an_installer_uses_a_private_mirror_without_its_credential(
    tool, tmp_path, token_file
):
    async with mirrored(Index(f"Bearer {TOKEN}"), token_file) as (entrance, server):
        env = entrance.gateway.sandbox_env(entrance.url)
        await install(tool, tmp_path, env)
    assert TOKEN not in str(env)
    assert entrance.gateway.secrets == [TOKEN, TOKEN]
    if tool == "npm":
        lock = json.loads((tmp_path / "package-lock.json").read_text())
        assert lock["packages"]["node_modules/@acme/tiny"]["resolved"].startswith(server.url)


async def test_npm_gets_a_tarball_that_lies_outside_the_mirrors_path(tmp_path, token_file):
    index = Index(f"Bearer {TOKEN}")
    index.tarball_path = "/downloads/package.tgz"
    async with mirrored(index, token_file) as (entrance, _):
        await install("npm", tmp_path, entrance.gateway.sandbox_env(entrance.url))


async def test_a_user_and_a_password_are_sent_as_a_basic_login(tmp_path):
    (tmp_path / "password").write_text("secret\n")
    async with site(Index("Basic bWU6c2VjcmV0")) as server:
        mirror = MirrorSettings(url=server.url, user="me", password_file=tmp_path / "password")
        async with door(python_mirror=mirror) as entrance:
            assert "200 OK" in await ask(entrance, "/mirror/python/v2/tiny/")


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("PUT", "npm/tiny", 405),
        ("DELETE", "python/tiny/", 405),
        ("GET", "npm/../admin", 403),
        ("GET", "npm/%2e%2E%2fadmin", 403),
        ("GET", "npm/%252e%252e/admin", 403),
        ("GET", "npm/..;/admin", 403),
        ("GET", f"npm/-link/{'0' * 32}/admin", 403),
    ],
)
async def test_the_credential_only_reads_packages(method, path, status, token_file):
    async with mirrored(Index(), token_file) as (entrance, server):
        assert (await ask(entrance, f"/mirror/{path}", method)).startswith(f"HTTP/1.1 {status}")
    assert server.requests == []


async def test_a_link_of_the_mirror_opens_that_file_alone(token_file):
    async with mirrored(Index(f"Bearer {TOKEN}"), token_file) as (entrance, _):
        redirect = await ask(entrance, "/mirror/python/tiny/")
        link = redirect.partition(f"location: {entrance.url}")[2].split()[0]
        assert "200 OK" in await ask(entrance, link)
        assert "403 Forbidden" in await ask(entrance, f"{link}admin")


async def test_a_redirect_to_another_host_is_left_to_the_host_rules(token_file):
    async with site() as elsewhere:

        async def redirect(_):
            return web.Response(status=302, headers={"location": f"{elsewhere.url}/file"})

        async with mirrored(redirect, token_file) as (entrance, _):
            assert f"location: {elsewhere.url}/file" in await ask(entrance, "/mirror/npm/tiny")
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("status", "content_type"),
    [(200, "application/json"), (200, "text/plain"), (302, "text/html"), (401, "image/png")],
)
async def test_a_mirror_cannot_echo_its_credential(status, content_type, token_file):
    async def echo(request):
        seen = request.headers["authorization"]
        headers = {"location": f"/login?{TOKEN}", "x-seen": seen, "content-type": content_type}
        return web.Response(status=status, body=seen.encode(), headers=headers)

    async with mirrored(echo, token_file) as (entrance, _):
        reply = await ask(entrance, "/mirror/npm/auth")
    assert reply.startswith(f"HTTP/1.1 {status}")
    assert TOKEN not in reply
    assert ("the npm mirror answered 401" in reply) == (status == 401)


@pytest.mark.parametrize(
    "mirror",
    [
        MirrorSettings(url="index.test"),
        MirrorSettings(url="https://me:hidden@index.test"),
        MirrorSettings(url="https://index.test", user="me"),
        MirrorSettings(url="https://index.test", token_file=Path("/no/such/file")),
        MirrorSettings(url="https://index.test", token_file=Path(os.devnull)),
    ],
)
async def test_a_bad_mirror_is_named_at_the_start(mirror):
    with pytest.raises(FaultError, match=r"gateway\.npm_mirror") as caught:
        await door(npm_mirror=mirror).__aenter__()
    assert "hidden" not in str(caught.value)
