from graphql import find_breaking_changes, find_dangerous_changes

from machinist_testkit.github import account_routes, graph
from machinist_testkit.github.api import REPOSITORY_ROUTES
from tests.contract.checker import violations
from tests.contract.descriptions import graphql_schema
from tests.testkit.documents import CLOSERS, DRAFT, HISTORY, READY, THREADS
from tests.testkit.tokens import bearer, mint, signed


def test_every_route_answers_as_github_describes(github, shop, issue, pull, client):
    root = f"{github.api_url}/repos/acme/shop"
    comment = issue.comment("Hello", by="linter[bot]")
    pull.add_label("bug")
    pull.review("APPROVED")
    shop.create_label("docs", "1d76db", "Prose only")
    shop.open_pull_request("fix", by="stranger", fork_files={"a": ""}).merge()
    shop.push({"b": ""}, branch="next")
    shop.add_check_run(pull.head_sha, "lint")
    shop.add_check_run(pull.head_sha, "test", "failure", summary="One test failed")
    shop.add_status(pull.head_sha, "deploy", "success")
    shop.add_check_run(pull.head_sha, "build", "failure", log="It broke")
    job = shop.check_runs[-1]
    shop.ruleset_checks["main"] = shop.protection_checks["main"] = ["test"]
    artifact = shop.actions.add_artifact("log", {"events.jsonl": ""})

    client.post("issues/1/comments", json={"body": "Hello"})
    client.patch(f"issues/comments/{comment.id}", json={"body": "Edited"})
    client.post("labels", json={"name": "new", "color": "ffffff", "description": "New"})
    client.post("issues/1/labels", json={"labels": ["new", "bug"]})
    client.delete("issues/1/labels/new")
    client.post("pulls", json={"title": "Next", "head": "next", "base": "main", "draft": True})
    client.patch("pulls/4", json={"body": "Edited", "state": "closed"})
    client.post("issues", json={"title": "New", "body": "Text", "labels": ["bug"]})
    for path in (
        *("issues?labels=bug&state=all", "actions/artifacts?name=log"),
        *("branches/main", "branches/topic/tags", "rules/branches/main", "actions/workflows"),
        *(f"actions/runs?head_sha={job.sha}", f"actions/runs/{job.run.id}/jobs"),
        f"actions/jobs/{job.job_id}/logs",
        f"actions/artifacts/{artifact.id}/zip",
        *(f"{github.api_url}/user", root, "labels", "collaborators/stranger/permission"),
        *("issues/1", "issues/2", "issues/1/labels", "git/ref/heads/topic/tags"),
        *("pulls?state=all", "pulls/2", "pulls/3", "pulls/2/reviews"),
        *(f"commits/{pull.head_sha}/check-runs", f"commits/{pull.head_sha}/status"),
    ):
        client.get(path)
    first = client.get("issues/1/comments?per_page=1")
    client.get(first.links["next"]["url"])
    client.get(first.url, headers={"if-none-match": first.headers["etag"]})

    assert {each.reply.status for each in github.exchanges} == {200, 201, 302, 304}
    assert [route for route in REPOSITORY_ROUTES if not was_called(route, github.exchanges)] == []
    assert violations(github.exchanges) == []


def test_every_account_route_answers_as_github_describes(github, shop, client):
    app = github.create_app()
    for path in ("app", "app/installations", "repos/acme/shop/installation"):
        client.get(f"{github.api_url}/{path}", headers=signed(app))
    for path in ("user", "user/repos"):
        client.get(f"{github.enterprise_url}/{path}")
    minted = mint(client, app, repositories=["shop"], permissions={"issues": "write"})
    client.headers.update(bearer(minted.json()["token"]))
    client.get(f"{github.api_url}/installation/repositories")
    client.delete(f"{github.api_url}/installation/token")

    routes = [*account_routes.ROUTES, *account_routes.APP_ROUTES]
    assert {each.reply.status for each in github.exchanges} == {200, 201, 204}
    assert [route for route in routes if not was_called(route, github.exchanges, "")] == []
    assert violations(github.exchanges) == []


def was_called(route, exchanges, prefix="/repos/acme/shop"):
    return any(
        each.request.method == route.method
        and route.pattern.fullmatch(each.request.raw_path.removeprefix(prefix))
        for each in exchanges
    )


def test_refusals_and_faults_are_as_github_describes(github, shop, issue, pull, client, sign_in):
    new = {"title": "Again", "head": pull.branch, "base": "main"}
    shop.create_label("bug")
    shop.open_issue("Deleted").delete()
    shop.open_issue("Moved").transfer(github.create_repository("acme/other"))
    shop.drafts_supported = False

    client.post("labels", json={"name": "bug"})
    client.post("pulls", json=new)
    client.post("pulls", json=new | {"draft": True})
    client.post("issues/1/comments", json={"body": "x" * 65_537})
    client.delete("issues/1/labels/bug")
    client.get("issues/1", headers={"x-github-api-version": "1999-01-01"})
    for path in ("issues/3", "issues/4", "issues/4/comments", "issues/5", "commits/absent/status"):
        client.get(path)
    for form in ("quota", "retry-after", "secondary"):
        github.on().rate_limit(form)
        client.get("pulls/2")
    github.on().fail_after_landing()
    client.patch("pulls/2", json={"title": "Edited"})
    for login in ("stranger", None):
        sign_in(login)
        client.post("labels", json={"name": "new"})

    statuses = {each.reply.status for each in github.exchanges}
    assert statuses == {301, 400, 401, 403, 404, 410, 422, 429, 502}
    assert violations(github.exchanges) == []


def test_every_graphql_operation_is_one_that_github_has(github, pull, graphql):
    results = [graphql(each, id=pull.node_id) for each in (READY, DRAFT)]
    results += [
        graphql(CLOSERS),
        graphql(THREADS, first=10),
        graphql(HISTORY, o="acme", r="shop", n=1),
    ]
    results += [graphql("{ viewer { login } }")]
    assert [list(each) for each in results] == [["data"]] * 6
    assert violations(github.exchanges) == []


def test_the_small_schema_is_a_subset_of_githubs():
    """Moving from ours to GitHub's only adds things: no type, field or default differs."""
    ours, theirs = graph.schema(), graphql_schema()
    assert find_breaking_changes(ours, theirs) == []
    changes = find_dangerous_changes(ours, theirs)
    assert [each for each in changes if "ADDED" not in each.type.name] == []
