"""An overlay at work in the test cluster, beside a GitHub and a model that its pods can reach."""

import json
import os
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager

from machinist_testkit.agent.script import write_agent
from machinist_testkit.github.access import USUAL_PERMISSIONS
from machinist_testkit.github.fake import FakeGitHub
from machinist_testkit.model import ScriptedModel
from tests.k8s.cluster import NODE_IP, ROOT, STATE
from tests.real.vendors import KEY, answer
from tests.scene import FILES

DEPLOY = ROOT / "deploy/k8s"
ONE_NODE = ROOT / "tests/k8s/one-node"
SERVICES = ("intake", "orchestrator", "agent-runner", "gate", "publisher")
NATS_NODES = {"small": 1, "production": 3}
PATIENCE_S = 300
_POD_USER = 10001


def render(cluster, folder, overlay, *components, **more):
    """An overlay as an operator's own kustomization would use it."""
    kustomization = {
        "resources": [os.path.relpath(DEPLOY / "overlays" / overlay, folder)],
        "components": [os.path.relpath(each, folder) for each in components],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(kustomization | more))
    return cluster.kubectl("kustomize", folder)


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.5)
    return found


class Hold:
    """Keeps whoever calls it waiting for the length of a `with` block."""

    def __init__(self):
        self.arrivals = 0
        self._open = threading.Event()
        self._open.set()

    def __call__(self):
        self.arrivals += 1
        self._open.wait()

    def __enter__(self):
        self.arrivals = 0
        self._open.clear()
        return self

    def __exit__(self, *_):
        self._open.set()


class Site:
    def __init__(self, cluster, folder, overlay, stack):
        self.cluster, self.folder, self.overlay = cluster, folder, overlay
        self.implementer = Hold()
        with _in_cluster_network():
            self.github = stack.enter_context(FakeGitHub(NODE_IP))
            self.model = stack.enter_context(ScriptedModel(self._answer, NODE_IP))
        self.repo = self.github.create_repository("acme/shop", FILES, private=True)

    def _answer(self, request):
        if request.role == "implementer" and not request.results:
            self.implementer()
        return answer(request)

    def kubectl(self, *args, stdin=None):
        return self.cluster.kubectl("--namespace=machinist", *args, stdin=stdin)

    def pods(self, service):
        selector = f"--selector=app.kubernetes.io/component={service}"
        return self.cluster.get("--namespace=machinist", "pods", selector)["items"]

    def pod_ids(self):
        pods = self.cluster.get("--namespace=machinist", "pods")["items"]
        return {pod["metadata"]["uid"] for pod in pods}

    def sandboxes(self):
        return self.cluster.get("--namespace=machinist-sandboxes", "pods")["items"]

    def delete(self, *services):
        selector = f"--selector=app.kubernetes.io/component in ({','.join(services)})"
        self.kubectl("delete", "pods", selector, "--now")

    def crash(self, service):
        """Delete its pods, having first frozen their processes so that they tidy nothing up."""
        for pod in self.pods(service):
            freeze = "kill -STOP $(cat /proc/1/task/1/children)"
            self.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", freeze)
        self.delete(service)

    def delete_nats_leader(self):
        """The log's, once all three nodes have caught up."""
        self.kubectl("rollout", "status", "statefulset/nats", f"--timeout={PATIENCE_S}s")
        path = "/api/v1/namespaces/machinist/pods/nats-0:8222/proxy/jsz?streams=true"

        def leader():
            accounts = json.loads(self.kubectl("get", "--raw", path))["account_details"]
            streams = [stream for each in accounts for stream in each.get("stream_detail", ())]
            [log] = [stream["cluster"] for stream in streams if stream["name"] == "MACHINIST_LOG"]
            return log.get("leader")

        self.kubectl("delete", "pod", until(leader), "--now")

    def machinist(self, *args, stdin=None):
        """The command in an orchestrator's pod, as docs/kubernetes.md has it."""
        where = ("exec", "--stdin", "deployment/orchestrator")
        return self.kubectl(*where, "--", "machinist", *args, stdin=stdin)

    def install(self):
        self.cluster.run(DEPLOY / "make-secrets")
        self.provide_disks()
        self.kubectl("apply", "--filename=-", stdin=self._manifests())
        self.settle()

    def settle(self):
        for each in ("statefulset/nats", *(f"deployment/{service}" for service in SERVICES)):
            self.kubectl("rollout", "status", each, f"--timeout={PATIENCE_S}s")

    def provide_disks(self):
        for node in range(NATS_NODES[self.overlay]):
            disk = self.folder / f"disk-{node}"
            disk.mkdir()
            os.chown(disk, _POD_USER, _POD_USER)  # fsGroup does not apply to a hostPath
            volume = {
                "apiVersion": "v1",
                "kind": "PersistentVolume",
                "metadata": {"name": f"nats-{node}", "labels": {"for": "machinist"}},
                "spec": {
                    "accessModes": ["ReadWriteOnce"],
                    "capacity": {"storage": "100Gi"},
                    "claimRef": {"namespace": "machinist", "name": f"data-nats-{node}"},
                    "hostPath": {"path": str(disk)},
                },
            }
            self.kubectl("create", "--filename=-", stdin=json.dumps(volume))

    def _manifests(self):
        replicas = f"\n[nats]\nreplicas = {NATS_NODES[self.overlay]}\n"
        (self.folder / "config.toml").write_text((ONE_NODE / "config.toml").read_text() + replicas)
        write_agent(self.folder / "agent", {})
        ours = {"namespace": "machinist"}
        return render(
            self.cluster,
            self.folder,
            self.overlay,
            ONE_NODE,
            configMapGenerator=[
                ours | {"name": "config", "behavior": "replace", "files": ["config.toml"]},
                ours | {"name": "agent", "files": ["agent"]},
            ],
            secretGenerator=[
                ours | {"name": name, "literals": [f"{key}={text}" for key, text in values.items()]}
                for name, values in self._credentials().items()
            ],
        )

    def _credentials(self):
        """Tokens with no more rights than docs/kubernetes.md asks for."""

        def github(permissions):
            token = self.github.fine_grained_token(permissions)
            return {"GITHUB_TOKEN": token, "GITHUB_API_URL": self.github.api_url}

        return {
            "github-write": github(USUAL_PERMISSIONS),
            "github-read": github(dict.fromkeys(USUAL_PERMISSIONS, "read")),
            "github-clone": github({"contents": "read"}),
            "model-keys": {
                "ANTHROPIC_API_KEY": KEY,
                "ANTHROPIC_BASE_URL": self.model.url,
                "OPENAI_API_KEY": KEY,
                "OPENAI_BASE_URL": f"{self.model.url}/v1",
            },
        }

    def tell(self):
        """Print what pytest should show beside a failure."""
        everyone = ("--selector=app.kubernetes.io/name", "--prefix", "--tail=80")
        for args in (("get", "pods"), ("logs", *everyone), ("logs", *everyone, "--previous")):
            command = ("kubectl", "--namespace=machinist", *args)
            subprocess.run(self.cluster.inside(*command))

    def remove(self):
        kinds = "deployments,statefulsets,services,poddisruptionbudgets,configmaps,secrets"
        self.kubectl("delete", kinds, "--all")
        self.kubectl("delete", "pods,persistentvolumeclaims", "--all", "--now")
        self.kubectl("delete", "persistentvolumes", "--selector=for=machinist")
        self.cluster.kubectl("--namespace=machinist-sandboxes", "delete", "pods", "--all", "--now")


@contextmanager
def deployed(cluster, folder, overlay):
    with ExitStack() as stack:
        site = Site(cluster, folder, overlay, stack)
        site.remove()  # whatever an interrupted session left
        stack.callback(site.remove)
        stack.callback(site.tell)
        site.install()
        yield site


@contextmanager
def _in_cluster_network():
    """`one-node-k8s exec` for this thread: a socket stays in the network that it was made in."""
    pid = (STATE / "pid").read_text().strip()
    ours, theirs = (os.open(f"/proc/{each}/ns/net", os.O_RDONLY) for each in ("thread-self", pid))
    try:
        os.setns(theirs, os.CLONE_NEWNET)
        yield
    finally:
        os.setns(ours, os.CLONE_NEWNET)
        os.close(ours)
        os.close(theirs)
