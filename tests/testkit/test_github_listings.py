from tests.testkit.documents import HISTORY


def test_issues_are_listed_newest_first_by_label_and_state(shop, issue, pull, client):
    closed = shop.open_issue("Done")
    shop.open_issue("Unlabelled")
    for each in (issue, pull, closed):
        each.add_label("Bug")
    closed.close()

    def numbers(query):
        return [each["number"] for each in client.get(f"issues?{query}").json()]

    assert numbers("labels=bug") == [2, 1]
    assert numbers("labels=bug&state=all") == [3, 2, 1]
    assert numbers("labels=bug,docs") == []


def test_a_new_issue_keeps_its_labels_only_with_push_access(shop, client, sign_in):
    new = {"title": "Add tags", "labels": ["bug"]}
    client.post("issues", json=new)
    sign_in("stranger")
    assert client.post("issues", json=new).status_code == 201
    assert [each.labels for each in shop.numbered] == [["bug"], []]


def test_the_history_tells_labels_from_later_edits(github, issue, graphql):
    def history():
        return graphql(HISTORY, o="acme", r="shop", n=1)["data"]["repository"]["issue"]

    issue.add_label("go", by="triage[bot]")
    issue.remove_label("go")
    issue.edit(title="Add labels")
    assert history()["lastEditedAt"] is None
    github.advance(1)
    issue.edit(body="Changed")

    labelled, *others = history()["timelineItems"]["nodes"]
    assert labelled["actor"] == {"__typename": "Bot", "login": "triage"}
    assert [each["__typename"] for each in others] == ["UnlabeledEvent", "RenamedTitleEvent"]
    assert history()["lastEditedAt"] > labelled["createdAt"]


def test_the_history_keeps_the_last_hundred_events(issue, graphql):
    for number in range(101):
        issue.add_label(str(number))
    found = graphql(HISTORY, o="acme", r="shop", n=1)["data"]["repository"]["issue"]
    names = [each["label"]["name"] for each in found["timelineItems"]["nodes"]]
    assert names == [str(number) for number in range(1, 101)]


def test_enterprise_paths_serve_the_same_api_and_link_to_themselves(github, issue, client):
    github.create_repository("acme/other")
    first = client.get(f"{github.enterprise_url}/user/repos?per_page=1")
    following = first.links["next"]["url"]
    query = {"query": HISTORY, "variables": {"o": "acme", "r": "shop", "n": 1}}

    assert following.startswith(github.enterprise_url)
    assert [each["name"] for each in first.json() + client.get(following).json()] == [
        "other",
        "shop",
    ]
    assert list(client.post(f"{github.api_url}/api/graphql", json=query).json()) == ["data"]
    assert client.post(f"{github.enterprise_url}/graphql", json=query).status_code == 404
