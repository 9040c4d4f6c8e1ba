from tests.testkit.documents import CLOSERS, DRAFT, READY, THREADS


def error_type(result):
    (error,) = result["errors"]
    return error["type"]


def test_mutations_flip_the_draft_flag_and_count_as_writes(github, pull, graphql):
    graphql(READY, id=pull.node_id)
    assert not pull.draft
    graphql(CLOSERS)
    graphql(DRAFT, id=pull.node_id)
    assert pull.draft
    assert [each.is_write for each in github.exchanges] == [True, False, True]


def test_a_refused_flip_says_why(shop, pull, graphql, sign_in):
    assert error_type(graphql(READY, id=str(pull.id))) == "NOT_FOUND"
    shop.drafts_supported = False
    assert error_type(graphql(DRAFT, id=pull.node_id)) == "UNPROCESSABLE"
    sign_in("stranger")
    assert error_type(graphql(READY, id=pull.node_id)) == "FORBIDDEN"
    assert pull.draft


def test_closing_keywords_link_pull_requests_to_an_issue(shop, issue, pull, graphql):
    def closers(**variables):
        found = graphql(CLOSERS, **variables)["data"]["repository"]["issue"]
        nodes = found["closedByPullRequestsReferences"]["nodes"]
        return [(each["number"], each["state"], each["isCrossRepository"]) for each in nodes]

    fork = {"by": "stranger", "fork_files": {"a": ""}}
    shop.open_pull_request("fix", body=f"Resolved {issue.url}", **fork)
    shop.open_pull_request("mention", body="See #1, prefixes #1, fixes #11", **fork)
    shop.open_pull_request("stacked", body="Fixes #1", base=pull.branch, **fork)
    pull.close()
    assert closers() == [(3, "OPEN", True)]
    assert closers(closed=True) == [(2, "CLOSED", False), (3, "OPEN", True)]


def test_review_threads_come_in_pages(pull, graphql):
    def page(after):
        found = graphql(THREADS, first=1, after=after)["data"]["repository"]["pullRequest"]
        return found["reviewThreads"]["nodes"][0], found["reviewThreads"]["pageInfo"]

    pull.resolve(pull.open_thread("Rename this", path="tags.py"))
    pull.reply(pull.open_thread("Why?", path="tags.py", line=None), "Speed", by="linter[bot]")
    first, more = page(None)
    second, end = page(more["endCursor"])
    assert (first["isResolved"], more["hasNextPage"]) == (True, True)
    assert (second["isResolved"], end["hasNextPage"]) == (False, False)
    assert second["comments"]["nodes"][1]["author"] == {"__typename": "Bot", "login": "linter"}


def test_a_connection_needs_a_bounded_page(pull, graphql):
    assert error_type(graphql(THREADS)) == "MISSING_PAGINATION_BOUNDARIES"
    assert error_type(graphql(THREADS, first=101)) == "EXCESSIVE_PAGINATION"
    assert error_type(graphql(THREADS, first=1, after="x")) == "INVALID_CURSOR_ARGUMENTS"


def test_what_the_caller_cannot_see_is_not_found(shop, issue, graphql, sign_in):
    assert error_type(graphql(THREADS, first=1)) == "NOT_FOUND"
    shop.private = True
    sign_in("stranger")
    assert graphql(CLOSERS)["data"] == {"repository": None}
    sign_in(None)
    assert graphql(CLOSERS)["message"] == "Requires authentication"


def test_a_bad_document_gets_errors_and_no_data(graphql):
    assert list(graphql("{ absent }")) == list(graphql("{")) == ["errors"]
    assert list(graphql(THREADS, first="one")) == ["errors"]
