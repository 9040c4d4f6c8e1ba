import pytest

from tests.k8s.cluster import Cluster, is_running, script


@pytest.fixture(scope="session")
def cluster():
    """The cluster that is running, or else one for this session."""
    if is_running():
        yield Cluster()
        return
    try:
        script("up")
        yield Cluster()
    finally:
        script("down")
