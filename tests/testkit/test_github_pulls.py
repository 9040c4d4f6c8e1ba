import pytest

from machinist_events.faults import FaultError

NEW = {"title": "Add tags", "head": "topic", "base": "main"}


def test_a_pull_request_is_opened_once_and_only_with_commits(github, shop, client):
    def refusal(**changes):
        reply = client.post("pulls", json=NEW | changes)
        assert reply.status_code == 422
        (error,) = reply.json()["errors"]
        return error.get("message") or error["field"]

    assert refusal() == "head"
    shop.force_push("topic", "main")
    assert refusal() == "No commits between main and topic"
    sha = shop.push({"a": "1\n2\n"}, branch="topic")
    assert refusal(base="absent") == "base"
    assert "too long" in refusal(body="x" * 65_537)
    made = client.post("pulls", json=NEW | {"draft": True}).json()
    assert (made["head"]["sha"], made["commits"], made["additions"]) == (sha, 1, 2)
    assert refusal(head="acme:topic") == "A pull request already exists for acme:topic."
    assert [(each.author, each.draft) for each in shop.pull_requests] == [(github.login, True)]


def test_a_repository_without_drafts_takes_an_ordinary_pull_request(shop, client):
    shop.drafts_supported = False
    shop.push({"a": ""}, branch="topic")
    refused = client.post("pulls", json=NEW | {"draft": True})
    assert refused.status_code == 422
    assert "Draft pull requests are not supported" in refused.json()["message"]
    assert client.post("pulls", json=NEW).status_code == 201


def test_a_pull_request_is_also_an_issue_but_not_the_reverse(pull, client):
    assert client.get("issues/2").json()["pull_request"]["html_url"] == pull.url
    assert client.get("pulls/1").status_code == 404


def test_the_list_is_filtered_by_head_and_state(shop, pull, client):
    def numbers(**query):
        return [each["number"] for each in client.get("pulls", params=query).json()]

    shop.open_pull_request(pull.branch, by="stranger", fork_files={"a": ""})
    assert numbers(head="ACME:topic/tags") == [2]
    assert numbers(head="no-owner") == [3, 2]
    pull.close()
    assert numbers(head="acme:topic/tags") == []
    assert numbers(head="acme:topic/tags", state="all") == numbers(state="closed") == [2]
    assert client.get("pulls/3").json()["head"]["repo"]["full_name"] == "stranger/shop"


def test_rest_edits_the_text_but_not_the_draft_flag(pull, client):
    client.patch("pulls/2", json={"body": "New", "draft": False})
    assert (pull.title, pull.body, pull.draft) == ("Add tags", "New", True)


def test_a_closed_pull_request_keeps_its_head_until_it_is_reopened(shop, pull, client):
    old = pull.head_sha
    client.patch("pulls/2", json={"state": "closed"})
    new = shop.push({"b": ""}, branch=pull.branch)
    assert client.get("pulls/2").json()["head"]["sha"] == old
    assert client.patch("pulls/2", json={"state": "open"}).json()["head"]["sha"] == new


def test_deleting_the_branch_closes_the_pull_request_for_good(shop, pull, client):
    assert client.get("git/ref/heads/topic/tags").json()["object"]["sha"] == pull.head_sha
    shop.delete_branch(pull.branch)
    assert client.get("git/ref/heads/topic/tags").status_code == 404
    assert client.patch("pulls/2", json={"state": "open"}).status_code == 422
    assert pull.state == "closed"


def test_merging_moves_the_base_and_closes_the_issue(shop, issue, pull, client):
    with pytest.raises(FaultError, match="draft"):
        pull.merge()
    pull.set_draft(False)
    shop.push({"other.py": ""})
    sha = pull.merge()
    found = client.get("pulls/2").json()
    assert (found["state"], found["merged"], found["merge_commit_sha"]) == ("closed", True, sha)
    assert (set(shop.files()), issue.state) == ({"README.md", "other.py", "tags.py"}, "closed")


def test_a_keyword_in_a_commit_closes_the_issue_on_the_default_branch(shop, issue):
    shop.push({"a": ""}, branch="topic", message="Add a\n\nFIXES: acme/shop#1")
    assert issue.state == "open"
    shop.force_push("main", "topic")
    assert issue.state == "closed"


def test_a_conflict_with_the_base_is_reported(shop, pull, client):
    assert client.get("pulls/2").json()["mergeable"] is True
    shop.push({"tags.py": "TAGS = None\n"})
    assert client.get("pulls/2").json()["mergeable"] is False


def test_a_review_belongs_to_the_commit_that_it_saw(shop, pull, client):
    seen = pull.head_sha
    pull.review("CHANGES_REQUESTED", "Too slow")
    shop.push({"b": ""}, branch=pull.branch)
    (review,) = client.get("pulls/2/reviews").json()
    assert (review["state"], review["commit_id"]) == ("CHANGES_REQUESTED", seen)


def test_check_runs_are_the_latest_of_each_name_on_one_commit(shop, pull, client):
    shop.add_check_run(shop.branches["main"], "docs", "success")
    shop.add_check_run(pull.head_sha, "test")
    shop.add_check_run(pull.head_sha, "test", "failure")
    path = f"commits/{pull.head_sha}/check-runs"
    runs = client.get(path).json()["check_runs"]
    assert [(each["name"], each["conclusion"]) for each in runs] == [("test", "failure")]
    assert client.get(path, params={"filter": "all"}).json()["total_count"] == 2
    assert client.get(f"commits/{'0' * 40}/check-runs").status_code == 404


def test_the_combined_status_is_pending_without_any_status(shop, client):
    def combined():
        found = client.get("commits/main/status").json()
        return found["state"], found["total_count"]

    sha = shop.branches["main"]
    assert combined() == ("pending", 0)
    shop.add_status(sha, "lint", "success")
    assert combined() == ("success", 1)
    shop.add_status(sha, "test", "pending")
    assert combined() == ("pending", 2)
    shop.add_status(sha, "test", "error")
    assert combined() == ("failure", 2)
