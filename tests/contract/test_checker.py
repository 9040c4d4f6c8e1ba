"""The checker can fail: each test plants one mistake in traffic that is otherwise right."""

import json

import pytest
from msgspec.structs import replace

from machinist_testkit.github.wire import Exchange, Reply, Request, json_reply, not_found
from tests.contract.checker import violations
from tests.testkit.documents import CLOSERS, READY, THREADS

NEW_PULL = {"title": "A", "head": "a", "base": "main"}


def refused(method, target, document=None):
    body = b"" if document is None else json.dumps(document).encode()
    return Exchange(Request(method, target, body=body), not_found().reply)


@pytest.mark.parametrize(
    ("method", "path", "document", "complaint"),
    [
        ("GET", "issue/1", None, "no such operation"),
        ("PUT", "issues/1/comments", None, "no such operation"),
        ("DELETE", "issues/1/labels/a/b", None, "no such operation"),
        ("GET", "pulls/one", None, "path parameter pull_number"),
        ("GET", "pulls?branch=a", None, "query parameter branch is unknown"),
        ("GET", "pulls?state=merged", None, "'merged' is not one of"),
        ("GET", "labels?per_page=all", None, "not of type 'integer'"),
        ("GET", "issues/1/comments?since=yesterday", None, "not a 'date-time'"),
        ("GET", "labels", {}, "should have no body"),
        ("POST", "issues/1/comments", None, "request is not JSON"),
        ("POST", "pulls", {"title": "A", "head": "a"}, "'base' is a required property"),
        ("POST", "pulls", NEW_PULL | {"draft": "yes"}, "not of type 'boolean'"),
        ("POST", "pulls", NEW_PULL | {"body": None}, "not of type 'string'"),
        ("POST", "issues/1/labels", {"names": ["bug"]}, "'names' was unexpected"),
        ("PATCH", "pulls/1", {"draft": False}, "'draft' was unexpected"),
    ],
)
def test_a_mistake_in_a_request_is_caught(method, path, document, complaint):
    (violation,) = violations([refused(method, f"/repos/acme/shop/{path}", document)])
    assert complaint in violation


@pytest.mark.parametrize(
    ("query", "variables", "complaint"),
    [
        (CLOSERS.replace("headRefName", "headBranch"), {}, "Cannot query field 'headBranch'"),
        (READY.replace("pullRequestId:", "pullRequestId: $id, id:"), {"id": "a"}, "'id'"),
        (READY, {}, "$id"),
        (THREADS, {"first": "ten"}, "$first"),
        ("{", {}, "no GraphQL document"),
    ],
    ids=["field", "input", "missing variable", "variable type", "syntax"],
)
def test_a_mistake_in_a_graphql_request_is_caught(query, variables, complaint):
    exchange = refused("POST", "/graphql", {"query": query, "variables": variables})
    (violation,) = violations([exchange])
    assert complaint in violation


def test_a_mistake_in_a_reply_is_caught(github, pull, client):
    right = client.get("pulls/2").json()
    (exchange,) = github.exchanges
    untitled = {name: value for name, value in right.items() if name != "title"}
    planted = {
        "'title' is a required property": json_reply(untitled),
        "'is_draft' was unexpected": json_reply(right | {"is_draft": True}),
        "$.state": json_reply(right | {"state": "merged"}),
        "$.head.sha": json_reply(right | {"head": right["head"] | {"sha": None}}),
        "$.closed_at": json_reply(right | {"closed_at": "2030-01-01 10:00"}),
        "$.message": json_reply({"message": 1}, 403),
        "status is not described": json_reply(right, 201),
        "reply is not JSON": Reply(200),
    }
    for complaint, reply in planted.items():
        (violation,) = violations([exchange, replace(exchange, reply=reply)])
        assert complaint in violation


def test_git_traffic_is_not_judged():
    assert violations([replace(refused("GET", "/acme/shop.git/info/refs"), is_git=True)]) == []
