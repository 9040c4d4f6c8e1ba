import pytest

from tests.k8s.sandbox.harness import Namespace
from tests.sandbox.conftest import gateway, repository, workspace
from tests.sandbox.fixtures import IMAGE

__all__ = ["gateway", "repository", "workspace"]


@pytest.fixture(scope="session")
def api_server(cluster):
    cluster.load(IMAGE)
    with cluster.api_server() as url:
        yield url


@pytest.fixture(scope="session")
def shared_namespace(cluster, api_server, tmp_path_factory):
    namespace = Namespace(cluster, api_server, tmp_path_factory.mktemp("namespace"))
    yield namespace
    cluster.kubectl("delete", "namespace", namespace.name, "--wait=false")


@pytest.fixture
def namespace(shared_namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(shared_namespace.kubeconfig))
    return shared_namespace


@pytest.fixture
def sandbox_kind():
    return "kubernetes"


@pytest.fixture
def sandbox_keys(namespace):
    return {"kind": "kubernetes", "helper_image": IMAGE, "kubernetes": namespace.settings()}
