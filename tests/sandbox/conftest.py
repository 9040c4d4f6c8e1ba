import pytest

from tests.sandbox.harness import ListeningGateway, Repository, checkout


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "trusted.git")


@pytest.fixture
def gateway():
    return ListeningGateway()


@pytest.fixture
async def workspace(sandbox, repository):
    async with checkout(sandbox, repository.source()) as workspace:
        yield workspace
