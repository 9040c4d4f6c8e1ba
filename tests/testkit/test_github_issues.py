from concurrent.futures import ThreadPoolExecutor

import pytest

from machinist_testkit.github.records import LabelChange


def test_a_token_names_its_user_until_it_is_revoked(github, client, sign_in):
    user = f"{github.api_url}/user"
    assert client.get(user).json()["login"] == github.login
    github.revoke_token()
    assert client.get(user).json()["message"] == "Bad credentials"
    sign_in(None)
    assert client.get(user).status_code == 401
    sign_in(github.login)
    assert client.get(user).status_code == 200


def test_a_repository_is_found_in_any_letter_case(github, shop, client):
    found = client.get(f"{github.api_url}/repos/ACME/Shop").json()
    assert (found["full_name"], found["default_branch"]) == ("acme/shop", "main")
    assert found["clone_url"] == f"{github.api_url}/acme/shop.git"
    assert (found["permissions"]["push"], found["permissions"]["admin"]) == (True, False)


def test_a_private_repository_looks_absent_to_a_stranger(github, client, sign_in):
    github.create_repository("acme/shop", private=True).open_issue("Secret")
    assert client.get("issues/1").status_code == 200
    for login in ("stranger", None):
        sign_in(login)
        assert client.get("issues/1").status_code == 404


def test_an_unknown_api_version_is_refused(issue, client):
    assert client.get("issues/1", headers={"X-GitHub-Api-Version": "2022-11-28"}).is_success
    assert client.get("issues/1", headers={"X-GitHub-Api-Version": "1999-01-01"}).status_code == 400


def test_permissions_are_reported_in_their_coarse_form(shop, client, sign_in):
    coarse = {"admin": "admin", "maintain": "write", "triage": "read", "none": "read"}
    for role, permission in coarse.items():
        shop.grant("colleague", role)
        assert client.get("collaborators/Colleague/permission").json()["permission"] == permission
    assert client.get("collaborators/nobody/permission").status_code == 404
    sign_in("stranger")
    assert client.get("collaborators/colleague/permission").status_code == 403


@pytest.mark.parametrize(
    ("role", "statuses"),
    [
        ("write", [201, 200, 200, 201, 200, 200]),
        ("triage", [201, 200, 200, 403, 403, 403]),
        ("read", [201, 403, 403, 403, 403, 403]),
    ],
)
def test_each_write_needs_its_role(shop, issue, pull, client, sign_in, role, statuses):
    comment = issue.comment("Mine")
    shop.grant("colleague", role)
    sign_in("colleague")
    replies = [
        client.post("issues/1/comments", json={"body": "Hello"}),
        client.post("issues/1/labels", json={"labels": ["bug"]}),
        client.delete("issues/1/labels/bug"),
        client.post("labels", json={"name": "new"}),
        client.patch(f"issues/comments/{comment.id}", json={"body": "Yours"}),
        client.patch("pulls/2", json={"title": "Other"}),
    ]
    assert [reply.status_code for reply in replies] == statuses


def test_an_issue_shows_what_people_did_to_it(github, issue, client):
    issue.edit(title="Add labels", body="")
    issue.close()
    found = client.get("issues/1").json()
    assert (found["title"], found["body"], found["state"]) == ("Add labels", None, "closed")
    assert found["html_url"] == issue.url == f"{github.api_url}/acme/shop/issues/1"
    assert "pull_request" not in found
    assert [client.get(f"issues/{number}").status_code for number in (0, 2)] == [404, 404]


def test_a_deleted_issue_is_gone(issue, client):
    issue.delete()
    assert client.get("issues/1").status_code == 410
    assert client.post("issues/1/comments", json={"body": "Hello"}).status_code == 410


def test_a_transferred_issue_redirects_those_who_can_follow(github, issue, client, sign_in):
    vault = github.create_repository("acme/vault", private=True)
    vault.open_issue("First")
    moved = issue.transfer(vault)
    assert client.get("issues/1").status_code == 301
    assert client.get("issues/1", follow_redirects=True).json()["html_url"] == moved.url
    sign_in("stranger")
    assert client.get("issues/1").status_code == 404


def test_a_comment_is_written_edited_and_deleted(github, issue, client):
    made = client.post("issues/1/comments", json={"body": "One"}).json()
    client.patch(f"issues/comments/{made['id']}", json={"body": "Two"})
    (comment,) = issue.comments
    assert (comment.author, comment.body) == (github.login, "Two")
    issue.delete_comment(comment)
    assert client.patch(f"issues/comments/{made['id']}", json={"body": "3"}).status_code == 404


def test_a_body_has_at_most_65536_characters(issue, client):
    assert client.post("issues/1/comments", json={"body": "é" * 65_536}).status_code == 201
    too_long = {"body": "x" * 65_537}
    assert client.post("issues/1/comments", json=too_long).status_code == 422
    assert client.patch(f"issues/comments/{issue.comments[0].id}", json=too_long).status_code == 422
    assert [each.body for each in issue.comments] == ["é" * 65_536]


def test_a_malformed_body_is_refused(issue, client):
    statuses = {b"{": 400, b'{"body": "\xff"}': 400, b'{"body": 1}': 422, b'{"body": " "}': 422}
    for body, status in statuses.items():
        assert client.post("issues/1/comments", content=body).status_code == status
    assert issue.comments == []


def test_lists_come_in_linked_pages(issue, client):
    for number in range(130):
        issue.comment(str(number))
    assert len(client.get("issues/1/comments").json()) == 30
    first = client.get("issues/1/comments", params={"per_page": 500})
    second = client.get(first.links["next"]["url"])
    assert (len(first.json()), set(second.links)) == (100, {"prev", "first"})
    assert [int(each["body"]) for each in first.json() + second.json()] == list(range(130))
    assert client.get("issues/1/comments", params={"since": "2999-01-01T00:00:00Z"}).json() == []


def test_an_etag_holds_until_something_changes(issue, client):
    unchanged = {"if-none-match": client.get("issues/1").headers["etag"]}
    assert client.get("issues/1", headers=unchanged).status_code == 304
    issue.add_label("bug")
    assert client.get("issues/1", headers=unchanged).status_code == 200


def test_labels_ignore_letter_case_and_keep_a_history(github, issue, client):
    issue.add_label("Area: C#/UI", by="triager")
    client.post("issues/1/labels", json={"labels": ["area: c#/ui"]})
    assert issue.labels == ["Area: C#/UI"]
    assert client.delete("issues/1/labels/AREA%3A%20C%23%2FUI").json() == []
    assert client.delete("issues/1/labels/AREA%3A%20C%23%2FUI").status_code == 404
    assert issue.label_history == [
        LabelChange("added", "Area: C#/UI", "triager"),
        LabelChange("removed", "Area: C#/UI", github.login),
    ]


def test_a_label_must_be_new_and_well_formed(shop, issue, client):
    def refusal(**label):
        (error,) = client.post("labels", json=label).json()["errors"]
        return error["field"], error["code"]

    assert client.post("labels", json={"name": "bug", "color": "1d76db"}).status_code == 201
    assert refusal(name="BUG") == ("name", "already_exists")
    assert refusal(name="new", color="#1d76db") == ("color", "invalid")
    assert refusal(name="new", description="x" * 101) == ("description", "custom")
    assert client.post("issues/1/labels", json={"labels": ["bug", "x" * 51]}).status_code == 422
    assert ([each.color for each in shop.labels], issue.labels) == (["1d76db"], [])


def test_no_write_is_lost_between_threads(issue, client):
    def write(number):
        issue.comment(f"person {number}")
        client.post("issues/1/comments", json={"body": f"client {number}"})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(60)))
    ids = [each.id for each in issue.comments]
    assert ids == sorted(set(ids))
    assert len({each.body for each in issue.comments}) == 120
