import pytest

from tests.k8s.cluster import Cluster, script


@pytest.fixture(scope="session")
def cluster():
    """The cluster that is running, or else one for this session."""
    is_ours = script("up").splitlines()[-1] == "started"
    yield Cluster()
    if is_ours:
        script("down")
