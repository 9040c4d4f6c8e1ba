"""The overlays as they are shipped, before the real API server."""

import json
import subprocess

import pytest
import yaml

from machinist_config import settings
from tests.k8s.deploy_site import DEPLOY, NATS_NODES, SERVICES, render

COMPONENTS = sorted(DEPLOY.glob("components/*"))


@pytest.fixture(scope="module", params=sorted(each.name for each in DEPLOY.glob("overlays/*")))
def overlay(request):
    return request.param


@pytest.fixture(scope="module")
def objects(cluster, overlay, tmp_path_factory):
    rendered = render(cluster, tmp_path_factory.mktemp(overlay), overlay, *COMPONENTS)
    objects = list(yaml.safe_load_all(rendered))
    # Even a dry run needs these to exist.
    ground = of_kind(objects, "Namespace", "ServiceAccount", "Role", "RoleBinding")
    cluster.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(ground))
    return objects


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def pod_specs(objects):
    return {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]
        for each in of_kind(objects, "Deployment", "StatefulSet")
    }


def submit(cluster, *objects):
    options = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
    command = cluster.inside("kubectl", "apply", *options)
    text = yaml.safe_dump_all(objects)
    return subprocess.run(command, input=text, capture_output=True, text=True)


def pod(name, spec):
    metadata = {"name": name, "namespace": "machinist"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def test_the_api_server_accepts_every_object_and_pod_without_a_warning(cluster, objects):
    specs = json.loads(json.dumps(pod_specs(objects)))
    assert specs.keys() == {"nats", "restorer", *SERVICES}
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data-nats-0"}}
    specs["nats"]["volumes"].append(claim)  # as the StatefulSet's controller would
    answer = submit(cluster, *objects, *(pod(name, spec) for name, spec in specs.items()))
    assert (answer.returncode, answer.stderr) == (0, "")


def test_a_pod_that_is_less_than_restricted_is_refused(cluster, objects):
    lax = pod_specs(objects)["gate"] | {"securityContext": {}}
    answer = submit(cluster, pod("lax", lax))
    assert 'is forbidden: violates PodSecurity "restricted' in answer.stderr


def test_each_service_gets_only_its_own_secrets(objects):
    held = {name: set(secrets_in(spec)) for name, spec in pod_specs(objects).items()}
    workers = ("github-clone", "gateway")
    assert held == {
        "nats": {"nats-passwords"},
        "intake": {"INTAKE_PASSWORD", "github-read", "github-app", "api-tokens", "webhook"},
        "orchestrator": {"ORCHESTRATOR_PASSWORD", "seal-key"},
        "agent-runner": {"AGENT_RUNNER_PASSWORD", *workers, "model-keys", "commit-signing"},
        "gate": {"GATE_PASSWORD", *workers},
        "restorer": {"ORCHESTRATOR_PASSWORD"},
        "publisher": {"PUBLISHER_PASSWORD", "github-write", "github-app"},
    }


def secrets_in(value):
    """Each Secret that a pod names, or its chosen keys where it names only those."""
    match value:
        case {"secret": {"items": items}}:
            yield from (item["key"] for item in items)
        case {"secret": to} | {"secretRef": to} | {"secretKeyRef": to}:
            yield to.get("name") or to["secretName"]
        case dict():
            yield from secrets_in(list(value.values()))
        case list():
            for each in value:
                yield from secrets_in(each)


def test_only_workers_reach_the_api_server_and_only_for_sandboxes(cluster, objects):
    specs = pod_specs(objects)
    with_token = {name for name in specs if specs[name].get("automountServiceAccountToken", True)}
    assert with_token == {"agent-runner", "gate"}
    for name in with_token:
        account = f"--as=system:serviceaccount:machinist:{specs[name]['serviceAccountName']}"

        def can(*what, account=account):
            command = cluster.inside("kubectl", "auth", "can-i", account, *what)
            return subprocess.run(command, capture_output=True, text=True).stdout.strip()

        assert can("create", "pods", "--namespace=machinist-sandboxes") == "yes"
        assert can("create", "pods", "--namespace=machinist") == "no"
        assert can("get", "secrets", "--namespace=machinist") == "no"


def test_the_settings_load_and_agree_with_the_manifests(objects, overlay, tmp_path):
    files = {each["metadata"]["name"]: each["data"] for each in of_kind(objects, "ConfigMap")}
    [nats] = of_kind(objects, "StatefulSet")
    for service in SERVICES:
        spec = pod_specs(objects)[service]
        for volume in filter(lambda each: "configMap" in each, spec["volumes"]):
            for name, text in files[volume["configMap"]["name"]].items():
                (tmp_path / name).write_text(text)
        loaded = settings.load(tmp_path)
        assert loaded.nats.user == service
        assert loaded.nats.replicas == nats["spec"]["replicas"] == NATS_NODES[overlay]
        assert loaded.sandbox.helper_image == spec["containers"][0]["image"]
