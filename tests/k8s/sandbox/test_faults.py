"""What the cluster does to a pod comes back as a cause, a remedy and a kind."""

import asyncio
import json
from contextlib import contextmanager

import pytest

from machinist_events.faults import FaultError
from machinist_events.policy import Service
from tests.sandbox.harness import Sleeper, checkout, environment, run, until


@contextmanager
def fault(kind, cause, remedy):
    with pytest.raises(FaultError, match=f"{cause}.*{remedy}") as raised:
        yield
    assert raised.value.fault.kind == kind


@pytest.fixture
def start(make_sandbox, namespace):
    async def start(env=None, **keys):
        sandbox = await make_sandbox(kubernetes=namespace.settings(**keys))
        await sandbox.platform(env or environment())

    yield start
    assert namespace.pods() == {}


async def test_an_image_that_cannot_be_pulled_is_named(start):
    with fault("transient", "localhost:1/absent.* not be pulled.*refused", "image_pull_secrets"):
        await start(environment(image="localhost:1/absent"))
    service = Service(port=1, image="localhost:1/Misspelt")
    with fault("permanent", "Misspelt could not be pulled: InvalidImageName", "Check its name"):
        await start(environment(services=frozendict(db=service)))


async def test_an_image_without_a_shell_is_named(start):
    with fault("permanent", "localhost/pause:1 does not start", "Use an image that has /bin/sh"):
        await start(environment(image="localhost/pause:1"))


async def test_a_helper_image_without_python_is_named(make_sandbox, lean_image):
    sandbox = await make_sandbox(helper_image=lean_image)
    with fault("permanent", f"{lean_image}.* does not start.*python3", "sandbox.helper_image"):
        await sandbox.platform(environment())


async def test_a_pod_that_fits_no_node_has_the_schedulers_words(start):
    with fault("transient", "could not be scheduled: 0/1 nodes.*selector", "node_selector"):
        await start(node_selector=frozendict(pool="absent"), schedule_timeout=0.5)


async def test_a_runtime_that_the_cluster_or_the_node_lacks_is_named(start, namespace):
    with fault("permanent", 'RuntimeClass "absent" not found', r"\[sandbox.kubernetes\]"):
        await start(runtime_class="absent")
    with (
        namespace.having("RuntimeClass", {"handler": "absent"}, "node.k8s.io/v1") as name,
        fault("permanent", "lacks its runtime.*absent", "runtime_class"),
    ):
        await start(runtime_class=name)


async def test_a_full_quota_is_a_pause_and_one_that_can_never_do_is_not(
    start, sandbox, namespace, repository
):
    with namespace.having("ResourceQuota", {"spec": {"hard": {"requests.cpu": "500m"}}}) as name:
        namespace.await_quota(name)
        with fault("permanent", "exceeded quota", "Raise the namespace's ResourceQuota"):
            await start(cpu_request=1)
        async with checkout(sandbox, repository.source()):
            with fault("limit", "exceeded quota", "Wait for other steps"):
                await start(cpu_request=0.45)


async def test_a_refusal_by_an_admission_rule_is_quoted(start):
    with fault("permanent", "maximum cpu usage per Container is 16", "admission rule"):
        await start(cpu_limit=17)


async def test_an_account_without_the_role_is_told_so(
    start, namespace, api_server, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", str(namespace.sign_in("default", api_server, tmp_path)))
    with fault("permanent", 'cannot list resource "pods"', "Apply deploy/k8s/base/sandboxes"):
        await start()


async def test_an_eviction_is_a_fault_and_not_the_commands_failure(workspace, namespace):
    sleeper = Sleeper()
    command = asyncio.create_task(run(workspace, f"{sleeper.detached} sleep 300"))
    await until(sleeper.is_alive)
    [name] = namespace.pods()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    path = f"/api/v1/namespaces/{namespace.name}/pods/{name}/eviction"
    namespace.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(eviction))
    with fault("transient", "pod was deleted, by a person, a drain", "events"):
        await command


async def test_a_pod_past_its_deadline_is_ended(workspace, namespace):
    [name] = namespace.pods()
    namespace.kubectl("patch", "pod", name, '--patch={"spec": {"activeDeadlineSeconds": 1}}')
    with fault("permanent", "DeadlineExceeded", "sandbox.kubernetes.deadline"):
        await run(workspace, "sleep 300")


async def test_a_pod_that_fills_its_disk_is_ended(make_sandbox, namespace, repository):
    sandbox = await make_sandbox(kubernetes=namespace.settings(disk_mb=16))
    async with checkout(sandbox, repository.source()) as workspace:
        with fault("permanent", "Evicted.*exceeds the limit", "sandbox.kubernetes.disk_mb"):
            await run(workspace, "head -c 20M /dev/zero > large; sleep 300", timeout_s=200)
