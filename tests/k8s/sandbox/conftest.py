import shutil

import pytest

from tests.k8s.sandbox.harness import Namespace
from tests.real.vendors import program
from tests.sandbox.conftest import gateway, repository, workspace
from tests.sandbox.fixtures import IMAGE
from tests.sandbox.images import image, libraries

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


@pytest.fixture(scope="session")
def sandbox_home(tmp_path_factory):
    """One for all tests, since each entry that the cache lacks costs a pod."""
    return tmp_path_factory.mktemp("sandbox-home")


@pytest.fixture(scope="session")
def lean_image(cluster):
    """A repository's image with no Python, git or agent: busybox, and what Claude Code needs."""
    bash = shutil.which("bash")
    files = {f"/bin/{name}": shutil.which("busybox") for name in ("sh", "cat", "env", "httpd")}
    files |= {"/bin/bash": bash} | {path: path for path in libraries(bash, program("claude"))}
    with image(files, ["ENV PATH=/workspace/bin:/bin", "ENV OF_THE_IMAGE=kept"]) as name:
        cluster.load(f"{name}:latest")
        yield name
