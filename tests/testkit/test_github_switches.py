import time

import httpx
import pytest

from machinist_testkit.github.fake import FakeGitHub
from tests.testkit.documents import CLOSERS, READY


def comment(client, body="Hello", **options):
    return client.post("issues/1/comments", json={"body": body}, **options)


def test_an_error_stops_only_the_requests_that_it_counts(github, issue, client):
    switch = github.on("POST", "*/comments", skip=1, times=2).fail(503)
    assert client.get("issues/1/comments").status_code == 200
    assert [comment(client, body).status_code for body in "abcd"] == [201, 503, 503, 201]
    assert ([each.body for each in issue.comments], switch.hits) == (["a", "d"], 2)
    assert str(github.writes[1]) == "POST /repos/acme/shop/issues/1/comments 503"
    assert (len(github.exchanges), len(github.writes)) == (5, 4)


def test_an_endless_fault_lasts_until_it_is_switched_off(github, issue, client):
    outage = github.on(times=None).fail()
    assert [comment(client).status_code for _ in range(3)] == [500] * 3
    outage.off()
    assert comment(client).status_code == 201


def test_a_write_can_land_and_still_fail(github, issue, client):
    github.on("POST").fail_after_landing()
    assert comment(client).status_code == 502
    assert len(issue.comments) == 1


def test_rate_limits_are_served_in_order_each_in_its_own_form(github, issue, client):
    for form in ("quota", "retry-after", "secondary"):
        github.on().rate_limit(form, wait_s=600)
    started = time.time()
    replies = [comment(client) for _ in range(4)]
    assert [
        (each.status_code, each.headers["x-ratelimit-remaining"], each.headers.get("retry-after"))
        for each in replies
    ] == [(403, "0", None), (429, "4999", "600"), (403, "4999", None), (201, "4999", None)]
    assert int(replies[0].headers["x-ratelimit-reset"]) >= started + 600
    assert "secondary rate limit" in replies[2].json()["message"]
    assert len(issue.comments) == 1


def test_one_graphql_operation_can_be_limited(github, pull, graphql):
    github.on("POST", "/graphql", containing="markPullRequest").rate_limit("graphql")
    assert "errors" not in graphql(CLOSERS)
    assert graphql(READY, id=pull.node_id)["errors"][0]["type"] == "RATE_LIMITED"
    assert pull.draft


def test_a_delay_holds_up_neither_other_requests_nor_the_end(github, issue, client):
    github.on("POST").delay(3600)
    with pytest.raises(httpx.ReadTimeout):
        comment(client, timeout=httpx.Timeout(30, read=0.05))
    assert client.get("issues/1/comments").json() == []


def test_hooks_run_on_either_side_of_the_write_and_may_use_the_server(github, issue, client):
    seen = []

    def look():
        seen.append((len(client.get("issues/1/comments").json()), len(github.writes)))

    github.on("POST").after(look)
    github.on("POST").before(look)
    comment(client)
    assert seen == [(0, 0), (1, 1)]


def test_a_failing_hook_fails_the_test_and_the_socket_is_closed():
    github = FakeGitHub().__enter__()
    github.on().before(lambda: 1 / 0)
    assert httpx.get(f"{github.api_url}/user", trust_env=False).status_code == 500
    with pytest.raises(ZeroDivisionError):
        github.__exit__()
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"{github.api_url}/user", trust_env=False)
