import hashlib
import json
import os
import shutil

import docker
import pytest

from machinist_events.faults import FaultError
from tests.sandbox.harness import environment, kinds


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")


@kinds("docker")
async def test_the_engine_of_the_current_context_comes_first(make_sandbox, monkeypatch, tmp_path):
    host = os.environ.get("DOCKER_HOST") or docker.ContextAPI.get_current_context().Host
    context = tmp_path / "contexts/meta" / hashlib.sha256(b"desktop").hexdigest()
    context.mkdir(parents=True)
    meta = {"Name": "desktop", "Metadata": {}, "Endpoints": {"docker": {"Host": host}}}
    (context / "meta.json").write_text(json.dumps(meta))
    (tmp_path / "config.json").write_text('{"currentContext": "desktop"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    assert (await make_sandbox(kind=None)).kind == "docker"


@kinds("bubblewrap")
async def test_without_an_engine_bubblewrap_serves_unless_docker_was_asked_for(
    make_sandbox, no_engine
):
    sandbox = await make_sandbox(kind=None)
    assert sandbox.kind == "bubblewrap"
    assert (await sandbox.platform(environment())).system == "linux"
    assert await sandbox.finds(environment(), "git")
    assert not await sandbox.finds(environment(), "/etc/passwd")
    with pytest.raises(FaultError, match=r"No Docker engine answers \(.*No such file"):
        await make_sandbox(kind="docker")


@kinds("host")
async def test_the_host_is_never_a_fallback(make_sandbox, no_engine, monkeypatch, tmp_path):
    forbidden = tmp_path / "bwrap"
    forbidden.write_text("#!/bin/sh\necho no namespaces here >&2; exit 1\n")
    forbidden.chmod(0o755)
    shutil.copy(forbidden, tmp_path / "setpriv")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FaultError, match=r"No sandbox works.*Docker.*no namespaces here.*install"):
        await make_sandbox(kind=None)


@kinds("host")
async def test_kubernetes_needs_a_cluster(make_sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    with pytest.raises(FaultError, match=r"No Kubernetes cluster is configured.*absent"):
        await make_sandbox(kind="kubernetes")
