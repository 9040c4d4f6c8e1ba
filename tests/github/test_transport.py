import asyncio
import contextvars
import random
import ssl
import subprocess
import tracemalloc

import httpx
import pytest
from aiohttp import web

from machinist_events.faults import FaultError
from machinist_git.command import GitError
from machinist_git.mirror import Mirrors
from machinist_github.errors import GitHubError
from machinist_github.memory import Memory
from machinist_github.transport import paced_by

USER = {"login": "maintainer"}


async def test_a_download_keeps_the_end_and_shows_the_token_to_github_alone(github, shop, sign_in):
    artifact = shop.actions.add_artifact("log", {"log.txt": "text"})
    repository = (await sign_in()).repository("acme/shop")
    path = f"{repository.path}/actions/artifacts/{artifact.id}/zip"
    assert await repository.api.download(path, 10) == artifact.archive[-10:]
    assert await repository.api.download(path, 10_000) == artifact.archive
    shown = {(e.is_storage, "authorization" in e.request.headers) for e in github.exchanges}
    assert shown == {(False, True), (True, False)}


async def test_a_huge_download_is_never_held_whole(sign_in, serve):
    async def lines():
        for _ in range(1000):
            yield b"x" * 65_536
        yield b"FAILED"

    url = await serve(lambda _: web.Response(body=lines()))
    api = (await sign_in(api_url=url)).repository("acme/shop").api
    tracemalloc.start()
    try:
        assert await api.download("/log", 8) == b"xxFAILED"
        assert tracemalloc.get_traced_memory()[1] < 16_000_000
    finally:
        tracemalloc.stop()


async def test_a_download_follows_only_one_redirect(sign_in, serve):
    url = await serve(lambda r: web.Response(status=302, headers={"location": f"{r.path}/on"}))
    with pytest.raises(GitHubError, match="GET /log/on with 302"):
        await (await sign_in(api_url=url)).repository("acme/shop").api.download("/log", 8)


async def test_only_the_owners_living_writable_repositories_are_listed(sign_in, serve):
    def listed(name, push=True, archived=False):
        about = {"full_name": name, "clone_url": "", "default_branch": "main"}
        return about | {"archived": archived, "permissions": {"push": push}}

    repositories = [
        listed("Acme/shop"),
        listed("acme/old", archived=True),
        listed("acme/site", push=False),
        listed("acme-labs/shop"),
    ]
    url = await serve(lambda request: USER if request.path == "/user" else repositories)
    assert await (await sign_in(api_url=url)).repositories_of("acme") == ["Acme/shop"]


async def test_a_full_page_costs_no_quota_and_hides_no_page_after_it(github, shop, sign_in):
    repository = (await sign_in()).repository("acme/shop")
    for number in range(200):
        shop.numbered[0].comment(str(number))
    await repository.comments(1)
    first = len(github.exchanges)
    assert len(await repository.comments(1)) == 200
    assert {each.reply.status for each in github.exchanges[first:]} == {304}
    shop.numbered[0].comment("One more")
    assert (await repository.comments(1))[200].body == "One more"


async def test_an_etag_outlives_a_failure_and_serves_reads_made_together(github, shop, sign_in):
    repository = (await sign_in()).repository("acme/shop")
    issue = await repository.issue(1)
    github.on("GET", "*/issues/1").fail(404)
    with pytest.raises(GitHubError):
        await repository.issue(1)
    assert await asyncio.gather(repository.issue(1), repository.issue(1)) == [issue, issue]
    assert [each.reply.status for each in github.exchanges] == [200, 404, 304, 304]


def test_memory_holds_thousands_of_answers_and_drops_the_least_used_beyond_its_size():
    answer = httpx.Response(200, headers={"etag": "1"}, content=random.Random(0).randbytes(10_000))
    usual, small = Memory(), Memory(bytes_max=35_000)
    for number in range(5000):
        usual.keep(str(number), answer)
    assert usual.recall("0")
    for key in "aabc":
        small.keep(key, answer)
    small.recall("a")
    small.keep("d", answer)
    assert [key for key in "abcd" if small.recall(key)] == ["a", "c", "d"]


async def test_a_pace_counts_every_read_of_its_own_task_and_nothing_else(github, shop, sign_in):
    repository = (await sign_in(app=github.create_app())).repository("acme/shop")
    taken = []

    async def take():
        taken.append(1)

    github.on("GET", "*/issues/1").fail(502)
    unpaced = asyncio.create_task(repository.about())
    with paced_by(take):
        await asyncio.gather(repository.issue(1), repository.linked_pulls(1), unpaced)
        await repository.add_comment(1, "Hello")
    await repository.issue(1)
    assert len(taken) == 3


async def test_tasks_from_any_context_share_one_connection(sign_in, serve):
    peers = set()
    url = await serve(lambda request: peers.add(request.transport.get_extra_info("peername")))
    api = (await sign_in(api_url=url)).repository("acme/shop").api
    for _ in range(3):
        await asyncio.create_task(api.get("/", object), context=contextvars.Context())
    assert len(peers) == 1


@pytest.mark.parametrize("end", ["", "/"])
async def test_an_enterprise_server_has_its_own_paths(github, shop, sign_in, end):
    session = await sign_in(app=github.create_app(), api_url=github.enterprise_url + end)
    assert await session.repositories_of("acme") == ["acme/shop"]
    assert await session.repository("acme/shop").linked_pulls(1) == []
    assert {each.request.root for each in github.exchanges} == {"/api/v3", "/api"}


async def test_the_api_and_git_go_through_the_proxy(
    github, sign_in, serve, no_proxy, monkeypatch, tmp_path
):
    asked = []
    monkeypatch.setenv("http_proxy", await serve(lambda r: asked.append(r.raw_path) or USER))
    session = await sign_in()
    assert await session.login() == "maintainer"
    mirror = await Mirrors(tmp_path, session.git_token).open("a/b", f"{github.api_url}/a/b.git")
    await mirror.tips("main")
    paths = [url.removeprefix(github.api_url) for url in asked[:2]]
    assert (paths, github.exchanges) == (
        ["/user", "/a/b.git/info/refs?service=git-upload-pack"],
        [],
    )


async def test_a_malformed_proxy_is_named(sign_in, no_proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://127.0.0.1")
    with pytest.raises(FaultError, match="HTTPS_PROXY"):
        await sign_in()


async def test_the_api_and_git_trust_a_private_authority_once_it_is_named(
    sign_in, serve, no_proxy, monkeypatch, tmp_path
):
    request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=127.0.0.1"
    command = ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    await asyncio.to_thread(subprocess.run, command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    url = await serve(lambda r: USER if r.path == "/user" else web.Response(), ssl=context)
    monkeypatch.delenv("GIT_SSL_CAINFO", raising=False)

    wary = await sign_in(api_url=url)
    mirror = await Mirrors(tmp_path, wary.git_token).open("a/b", f"{url}/a/b.git")
    with pytest.raises(FaultError, match="SSL_CERT_FILE"):
        await wary.repository("a/b").add_comment(1, "Hello")
    with pytest.raises(GitError, match="certificate"):
        await mirror.tips("main")

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert await (await sign_in(api_url=url)).login() == "maintainer"
    assert await mirror.tips("main") == {}
