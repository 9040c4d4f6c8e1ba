import asyncio
import json

import pytest
from aiohttp import web
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ed25519

from machinist_events.faults import FaultError
from machinist_git.command import GitError
from machinist_git.mirror import Mirrors
from machinist_github.errors import GitHubError

READ = dict.fromkeys(
    ("metadata", "contents", "issues", "pull_requests", "checks", "statuses", "actions"), "read"
)
WRITE = READ | dict.fromkeys(("contents", "issues", "pull_requests"), "write")


@pytest.fixture
def app(github):
    return github.create_app()


def mints(github):
    asked = (each.request for each in github.exchanges)
    return [json.loads(each.body) for each in asked if each.path.endswith("/access_tokens")]


@pytest.mark.parametrize(
    ("rights", "permissions"),
    [("clone", {"metadata": "read", "contents": "read"}), ("read", READ), ("write", WRITE)],
)
async def test_a_token_is_narrowed_to_one_repository_and_its_holders_rights(
    github, shop, sign_in, rights, permissions
):
    generous = github.create_app(permissions=dict.fromkeys([*READ, "administration"], "write"))
    await (await sign_in(rights, app=generous)).repository("acme/shop").about()
    assert mints(github) == [{"repositories": ["shop"], "permissions": permissions}]


async def test_a_token_asks_for_no_more_than_was_granted(github, shop, sign_in):
    modest = github.create_app(permissions={"contents": "read", "issues": "write"})
    await (await sign_in(app=modest)).repository("acme/shop").add_comment(1, "Hello")
    assert mints(github)[0]["permissions"] == {"metadata": "read", **modest.permissions}


async def test_calls_made_together_share_one_token_and_one_replacement(github, shop, app, sign_in):
    session = await sign_in(app=app)
    for minted in (1, 2):
        names = ["acme/shop", "Acme/Shop"] * 5
        await asyncio.gather(*(session.repository(name).issue(1) for name in names))
        assert len(mints(github)) == minted
        github.expire_installation_tokens()


async def test_a_token_near_its_end_is_replaced_before_it_is_refused(github, shop, app, sign_in):
    repository = (await sign_in(app=app)).repository("acme/shop")
    github.advance(-3598)  # so a token has two seconds left by our clock, and never by GitHub's
    await repository.about()
    await asyncio.sleep(1.1)
    await repository.about()
    assert len(mints(github)) == 2
    assert 401 not in [each.reply.status for each in github.exchanges]


async def test_a_write_with_an_expired_token_lands_once(github, shop, app, sign_in):
    github.on("POST", "*/comments").before(github.expire_installation_tokens)
    await (await sign_in(app=app)).repository("acme/shop").add_comment(1, "Hello")
    assert [comment.author for comment in shop.numbered[0].comments] == [app.login]


async def test_a_second_refusal_is_final(github, shop, app, sign_in):
    refusal = github.on("GET", "*/issues/1", times=None).fail(401)
    with pytest.raises(GitHubError, match="still installed"):
        await (await sign_in(app=app)).repository("acme/shop").issue(1)
    assert refusal.hits == 2


@pytest.mark.parametrize("request_path", ["*/info/refs", "*/git-receive-pack"])
async def test_a_push_outlives_its_token(github, shop, app, sign_in, tmp_path, request_path):
    session = await sign_in(app=app)
    mirror = await Mirrors(tmp_path, session.git_token).open("acme/shop", shop.clone_url)
    base = (await mirror.fetch("main"))["main"]
    sha = await mirror.objects.commit(f"{base}^{{tree}}", [base], "Work")
    github.on("*", request_path).before(github.expire_installation_tokens)
    await mirror.push(sha, "topic")
    assert (shop.branches["topic"], len(mints(github))) == (sha, 2)


async def test_a_worker_without_a_credential_clones_what_is_public(
    github, shop, sign_in, tmp_path, monkeypatch
):
    public = github.create_repository("acme/site")
    with monkeypatch.context() as bare:
        bare.delenv("GITHUB_TOKEN", raising=False)
        bare.delenv("GH_TOKEN", raising=False)
        bare.setenv("PATH", str(tmp_path))
        session = await sign_in("clone", token="")
        with pytest.raises(FaultError, match="no GitHub token"):
            await sign_in("read", token="")
    mirrors = Mirrors(tmp_path, session.git_token)
    assert (
        await (await mirrors.open("acme/site", public.clone_url)).fetch("main") == public.branches
    )
    with pytest.raises(GitError, match="valid GITHUB_TOKEN"):
        await (await mirrors.open("acme/shop", shop.clone_url)).fetch("main")


async def test_each_kind_of_credential_knows_who_it_is(github, shop, app, sign_in):
    sessions = [
        await sign_in(),
        await sign_in(app=app),
        await sign_in(token=github.actions_token(shop)),
    ]
    assert [(await each.login(), each.is_personal) for each in sessions] == [
        (github.login, True),
        ("machinist[bot]", False),
        ("github-actions[bot]", False),
    ]
    assert [await each.repositories_of("ACME") for each in sessions] == [["acme/shop"]] * 3


@pytest.mark.parametrize("viewer", ["releaser", "releaser[bot]"])
async def test_another_apps_token_is_not_taken_for_actions_own(sign_in, serve, viewer):
    def answer(request):
        if request.path == "/graphql":
            return {"data": {"viewer": {"login": viewer}}}
        return web.json_response({"message": "Resource not accessible by integration"}, status=403)

    assert await (await sign_in(api_url=await serve(answer))).login() == "releaser[bot]"


async def test_where_the_app_is_not_installed_it_says_so(github, shop, app, sign_in):
    github.create_repository("acme/site")
    app.install("acme", only=["site"])
    session = await sign_in(app=app)
    assert await session.repositories_of("acme") == ["acme/site"]
    with pytest.raises(FaultError, match="not installed on acme/shop"):
        await session.repository("acme/shop").may_write("maintainer")
    with pytest.raises(FaultError, match="not installed on other"):
        await session.repositories_of("other")


async def test_an_app_that_may_only_read_lists_nothing_to_work_on(github, shop, sign_in):
    session = await sign_in(app=github.create_app(permissions=READ))
    with pytest.raises(FaultError, match="Contents: read and write"):
        await session.repositories_of("acme")


async def test_a_key_saved_on_windows_works(app, sign_in, tmp_path):
    file = tmp_path / "windows.pem"
    file.write_text(f"{app.private_key}\n", encoding="utf-8-sig", newline="\r\n")
    session = await sign_in(app=app, private_key_file=file, app_id=app.client_id)
    assert (await session.login(), session.secrets) == (app.login, [app.private_key.strip()])


def _other_key(encryption):
    key = ed25519.Ed25519PrivateKey.generate()
    return key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, encryption)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        pytest.param(None, "Cannot read", id="absent"),
        pytest.param(b"", "not a private key", id="empty"),
        pytest.param(b"\xff\x00", "not a private key", id="binary"),
        pytest.param(_other_key(pem.NoEncryption()), "not an RSA key", id="ed25519"),
        pytest.param(_other_key(pem.BestAvailableEncryption(b"x")), "passphrase", id="locked"),
    ],
)
async def test_a_file_that_is_no_apps_key_is_refused_at_start(
    app, sign_in, tmp_path, content, cause
):
    file = tmp_path / "wrong.pem"
    if content is not None:
        file.write_bytes(content)
    with pytest.raises(FaultError, match=f"{cause}.*private_key_file"):
        await sign_in(app=app, private_key_file=file)


async def test_a_key_and_an_id_that_do_not_match_are_named(github, shop, app, sign_in):
    for wrong_id in (github.create_app("other").id, 1):
        session = await sign_in(app=app, app_id=wrong_id)
        with pytest.raises(FaultError, match=r"github\.app_id's key"):
            await session.repository("acme/shop").may_write("maintainer")
