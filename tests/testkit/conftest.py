import httpx
import pytest

from machinist_testkit.github.fake import FakeGitHub


@pytest.fixture
def github():
    with FakeGitHub() as github:
        yield github


@pytest.fixture
def shop(github):
    return github.create_repository("acme/shop", {"README.md": "# Shop\n"})


@pytest.fixture
def issue(shop):
    return shop.open_issue("Add tags", "Products need tags.")


@pytest.fixture
def pull(shop, issue):
    shop.push({"tags.py": "TAGS = []\n"}, branch="topic/tags")
    return shop.open_pull_request("topic/tags", "Add tags", "Closes #1", draft=True)


@pytest.fixture
def client(github):
    """Speaks with the default token. Paths that are not whole URLs start at acme/shop."""
    with httpx.Client(
        base_url=f"{github.api_url}/repos/acme/shop",
        headers={"authorization": f"Bearer {github.token}"},
        trust_env=False,
        verify=False,  # plain HTTP, and loading the certificates takes longer than most tests
    ) as client:
        yield client


@pytest.fixture
def sign_in(github, client):
    def sign_in(login):
        client.headers.pop("authorization", None)
        if login:
            client.headers["authorization"] = f"token {github.token_for(login)}"

    return sign_in


@pytest.fixture
def graphql(github, client):
    def graphql(query, **variables):
        document = {"query": query, "variables": variables}
        return client.post(f"{github.api_url}/graphql", json=document).json()

    return graphql
