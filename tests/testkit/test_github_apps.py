import io
import re
import zipfile

import pytest

from tests.testkit.documents import HISTORY, READY
from tests.testkit.tokens import bearer, mint, signed


@pytest.fixture
def app(github):
    return github.create_app("machinist")


@pytest.fixture
def vault(github):
    vault = github.create_repository("acme/vault", private=True)
    vault.open_issue("Add a lock")
    return vault


def test_an_installation_acts_as_the_apps_bot_and_has_no_user(github, app, issue, client):
    token = mint(client, app).json()["token"]
    client.headers.update(bearer(token))

    author = client.post("issues/1/comments", json={"body": "Hello"}).json()["user"]

    assert re.fullmatch(rf"ghs_{app.id}_[\w-]+\.[\w-]+\.[\w-]+", token)
    assert (author["login"], author["type"]) == ("machinist[bot]", "Bot")
    assert client.get(f"{github.api_url}/user").status_code == 403


@pytest.mark.parametrize("life_s", [-5, 700])
def test_a_jwt_that_is_expired_or_too_long_lived_is_refused(github, app, client, life_s):
    assert client.get(f"{github.api_url}/app", headers=signed(app, life_s)).status_code == 401


def test_only_the_apps_own_key_signs_for_it(github, app, client):
    other = github.create_app("other")
    other.id = app.id
    for headers in (signed(other), bearer(github.token)):
        assert client.get(f"{github.api_url}/app", headers=headers).status_code == 401


def test_a_token_is_narrowed_to_repositories(github, app, issue, vault, client):
    client.headers.update(bearer(mint(client, app, repositories=["shop"]).json()["token"]))
    listed = client.get(f"{github.api_url}/installation/repositories").json()["repositories"]
    assert [each["name"] for each in listed] == ["shop"]
    assert client.get(f"{github.api_url}/repos/acme/vault").status_code == 404


def test_a_token_is_narrowed_to_permissions(app, shop, pull, client, graphql):
    shop.private = True
    token = mint(client, app, permissions={"pull_requests": "read"}).json()["token"]
    client.headers.update(bearer(token))

    assert client.get("pulls/2").status_code == 200
    assert client.get("issues/1").status_code == 403
    assert client.post("issues/2/comments", json={"body": "Hello"}).status_code == 403
    for result in (graphql(READY, id=pull.node_id), graphql(HISTORY, o="acme", r="shop", n=1)):
        assert result["errors"][0]["type"] == "FORBIDDEN"


def test_a_token_cannot_exceed_its_installation(app, shop, vault, client):
    app.install("acme", only=["shop"])
    assert mint(client, app, repositories=["vault"]).status_code == 422
    assert mint(client, app, permissions={"workflows": "write"}).status_code == 422


def test_tokens_expire_after_an_hour_or_on_demand(github, app, issue, client):
    for expire in (lambda: github.advance(3600), github.expire_installation_tokens):
        headers = bearer(mint(client, app).json()["token"])
        assert client.get("issues/1", headers=headers).status_code == 200
        expire()
        assert client.get("issues/1", headers=headers).status_code == 401


def test_actions_own_token_shows_no_rights_and_can_be_kept_from_pulls(github, shop, client):
    shop.push({"a": ""}, branch="next")
    client.headers.update(bearer(github.actions_token(shop)))
    new = {"title": "Next", "head": "next", "base": "main"}

    assert not any(client.get(f"{github.api_url}/repos/acme/shop").json()["permissions"].values())
    shop.actions.may_create_pull_requests = False
    assert "not permitted to create" in client.post("pulls", json=new).json()["message"]
    shop.actions.may_create_pull_requests = True
    assert client.post("pulls", json=new).json()["user"]["login"] == "github-actions[bot]"


def test_an_artifact_comes_from_another_origin_until_it_expires(shop, client):
    shop.actions.add_artifact("other", {})
    artifact = shop.actions.add_artifact("log", {"events.jsonl": "{}\n"})
    (listed,) = client.get("actions/artifacts?name=log").json()["artifacts"]
    url = listed["archive_download_url"]

    download = client.get(url, follow_redirects=True)

    assert zipfile.ZipFile(io.BytesIO(download.content)).read("events.jsonl") == b"{}\n"
    assert client.get(download.url).status_code == 401, "the token must not go there"
    shop.actions.expire_artifact(artifact)
    assert client.get(url).status_code == 410
