"""An overlay at work in the test cluster, handled as docs/kubernetes.md says."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager

from machinist_testkit.agent.script import write_agent
from tests.k8s.cluster import ROOT

DEPLOY = ROOT / "deploy/k8s"
ONE_NODE = ROOT / "tests/k8s/one-node"
SERVICES = ("intake", "orchestrator", "agent-runner", "gate", "publisher")
NATS_NODES = {"small": 1, "production": 3}
PATIENCE_S = 600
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
        time.sleep(1)
    return found


class Site:
    def __init__(self, cluster, folder, overlay):
        self.cluster, self.folder, self.overlay = cluster, folder, overlay

    def kubectl(self, *args, stdin=None):
        return self.cluster.kubectl("--namespace=machinist", *args, stdin=stdin)

    def get(self, *args):
        return self.cluster.get("--namespace=machinist", *args)

    def pods(self, *services):
        return self.get("pods", *([_chosen(services)] if services else []))["items"]

    def sandboxes(self):
        return self.cluster.get("--namespace=machinist-sandboxes", "pods")["items"]

    def machinist(self, *args, stdin=b"", at="orchestrator"):
        where = ("--namespace=machinist", "exec", "--stdin", f"deployment/{at}")
        command = self.cluster.inside("kubectl", *where, "--", "machinist", *args)
        return subprocess.run(command, input=stdin, capture_output=True)

    def install(self, settings, secrets):
        self.cluster.run(DEPLOY / "make-secrets")
        for name, values in secrets.items():
            self._create("Secret", {"name": name}, stringData=values)
        tables = settings | {"nats": {"replicas": NATS_NODES[self.overlay]}}
        lines = [(ONE_NODE / "config.toml").read_text()]
        for table, keys in tables.items():
            lines += [f"[{table}]", *(f"{key} = {json.dumps(keys[key])}" for key in keys)]
        (self.folder / "config.toml").write_text("\n".join(lines))
        write_agent(self.folder / "agent", {})
        self.provide_disks()
        self.apply()

    def apply(self):
        files = [
            {"name": "config", "behavior": "replace", "files": ["config.toml"]},
            {"name": "agent", "files": ["agent"]},
        ]
        maps = [each | {"namespace": "machinist"} for each in files]
        text = render(self.cluster, self.folder, self.overlay, ONE_NODE, configMapGenerator=maps)
        self.cluster.kubectl("apply", "--filename=-", stdin=text)
        self.settle()

    def settle(self, *workloads):
        workloads = workloads or ("statefulsets,deployments",)
        self.kubectl("rollout", "status", *workloads, f"--timeout={PATIENCE_S}s")

    def provide_disks(self):
        for node in range(NATS_NODES[self.overlay]):
            disk = tempfile.mkdtemp(prefix="disk-", dir=self.folder)
            os.chown(disk, _POD_USER, _POD_USER)  # fsGroup does not apply to a hostPath
            spec = {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "100Gi"},
                "claimRef": {"namespace": "machinist", "name": f"data-nats-{node}"},
                "hostPath": {"path": disk},
            }
            metadata = {"name": f"nats-{node}", "labels": {"for": "machinist"}}
            self._create("PersistentVolume", metadata, spec=spec)

    def _create(self, kind, metadata, **rest):
        wanted = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **rest}
        self.kubectl("create", "--filename=-", stdin=json.dumps(wanted))

    def restart(self, kind):
        """A rolling update, to the end of the last old pod."""

        def ids():
            return {pod["metadata"]["uid"] for pod in self.get("pods", selector)["items"]}

        name = {"statefulsets": "nats", "deployments": "machinist"}[kind]
        selector = f"--selector=app.kubernetes.io/name={name}"
        old = ids()
        self.kubectl("rollout", "restart", kind)
        self.settle()
        until(lambda: old.isdisjoint(ids()))

    def crash(self, *services):
        """Delete their pods, having first frozen each process so that it tidies nothing up."""
        for pod in self.pods(*services):
            freeze = "kill -STOP $(cat /proc/1/task/1/children)"
            self.kubectl("exec", pod["metadata"]["name"], "--", "sh", "-c", freeze)
        self.kubectl("delete", "pods", _chosen(services), "--now")

    def delete_nats_leader(self):
        """The log's, once both other nodes have caught up with it."""

        def leader():
            for node in range(NATS_NODES[self.overlay]):
                log = self._log_as_seen_by(f"nats-{node}")
                others = [each["current"] for each in log.get("replicas", ())]
                if log.get("leader") == f"nats-{node}" and others == [True, True]:
                    return log["leader"]
            return None

        self.settle("statefulset/nats")
        self.kubectl("delete", "pod", until(leader), "--now")

    def _log_as_seen_by(self, pod):
        path = f"/api/v1/namespaces/machinist/pods/{pod}:8222/proxy/jsz?streams=true"
        answer = subprocess.run(
            self.cluster.inside("kubectl", "get", "--raw", path), capture_output=True
        )
        for account in json.loads(answer.stdout or "{}").get("account_details", ()):
            for stream in account.get("stream_detail", ()):
                if stream["name"] == "MACHINIST_LOG":
                    return stream["cluster"]
        return {}

    def stop_the_services(self):
        self.kubectl("scale", "deployments", "--all", "--replicas=0")
        ours = "--selector=app.kubernetes.io/name=machinist"
        self.kubectl("wait", "--for=delete", "pods", ours, f"--timeout={PATIENCE_S}s")

    def replace_the_disks(self):
        self.kubectl("scale", "statefulset/nats", "--replicas=0")
        self._remove_disks()
        self.provide_disks()
        self.kubectl("scale", "statefulset/nats", f"--replicas={NATS_NODES[self.overlay]}")

    def _remove_disks(self):
        self.kubectl("delete", "persistentvolumeclaims", "--all")
        self.kubectl("delete", "persistentvolumes", "--selector=for=machinist")

    def tell(self):
        """Print what pytest should show beside a failure."""
        everyone = ("--selector=app.kubernetes.io/name", "--prefix", "--ignore-errors", "--tail=80")
        for args in (("get", "pods"), ("logs", *everyone), ("logs", *everyone, "--previous")):
            subprocess.run(self.cluster.inside("kubectl", "--namespace=machinist", *args))

    def remove(self):
        self.kubectl("delete", "deployments,statefulsets", "--all")
        self.kubectl("delete", "pods", "--all", "--now")
        self.kubectl("delete", "services,poddisruptionbudgets,configmaps,secrets", "--all")
        self._remove_disks()
        self.cluster.kubectl("--namespace=machinist-sandboxes", "delete", "pods", "--all", "--now")


@contextmanager
def deployed(cluster, folder, overlay, settings, secrets):
    site = Site(cluster, folder, overlay)
    site.remove()  # whatever an interrupted session left
    try:
        site.install(settings, secrets)
        yield site
    finally:
        site.tell()
        site.remove()


def _chosen(services):
    return f"--selector=app.kubernetes.io/component in ({','.join(services)})"
