"""A namespace made from the shipped manifests, and a way to run other modules' tests in it."""

import asyncio
import json
import secrets
import types
from contextlib import contextmanager

from machinist_config.sandbox import KubernetesSettings
from tests.k8s.cluster import ROOT, STATE
from tests.scene import wait_for


class Namespace:
    """Tests act as the gate's service account, so they have only what its Role gives."""

    def __init__(self, cluster, server, folder):
        self.cluster = cluster
        self.name = f"machinist-test-{secrets.token_hex(4)}"
        shipped = cluster.kubectl("kustomize", ROOT / "deploy/k8s/base/sandboxes")
        ours = shipped.replace("machinist-sandboxes", self.name)
        ours = ours.replace("namespace: machinist\n", f"namespace: {self.name}\n")
        cluster.kubectl("apply", "--filename=-", stdin=ours)
        self.kubectl("create", "serviceaccount", "gate")
        self.kubectl("wait", "--for=create", "serviceaccount/default")
        self.await_quota("sandboxes")
        self.kubeconfig = self.sign_in("gate", server, folder)

    def sign_in(self, account, server, folder):
        token = self.kubectl("create", "token", account, "--duration=2h").strip()
        place = {"server": server, "certificate-authority": str(STATE / "tls.crt")}
        config = {
            "clusters": [{"name": "one", "cluster": place}],
            "users": [{"name": account, "user": {"token": token}}],
            "contexts": [{"name": "one", "context": {"cluster": "one", "user": account}}],
            "current-context": "one",
        }
        (path := folder / f"{account}.kubeconfig").write_text(json.dumps(config))
        return path

    def await_quota(self, name):
        wait_for(lambda: self.get("resourcequota", name)["status"].get("used"))

    def kubectl(self, *args, stdin=None):
        return self.cluster.kubectl(f"--namespace={self.name}", *args, stdin=stdin)

    def get(self, *args):
        return self.cluster.get(f"--namespace={self.name}", *args)

    def pods(self):
        return {pod["metadata"]["name"]: pod for pod in self.get("pods")["items"]}

    async def until(self, condition):
        """Wait for something to hold of the pods, while their owner goes on in this loop."""
        return await asyncio.to_thread(wait_for, lambda: condition(self.pods()))

    @contextmanager
    def having(self, kind, spec, api_version="v1"):
        """An object in the cluster for the length of the block. It has the namespace's name."""
        manifest = {"apiVersion": api_version, "kind": kind, "metadata": {"name": self.name}}
        self.kubectl("create", "--filename=-", stdin=json.dumps(manifest | spec))
        try:
            yield self.name
        finally:
            self.kubectl("delete", kind, self.name, "--ignore-not-found")

    def keys(self, **keys):
        small = {"cpu_request": 0.01, "memory_request_mb": 32}
        return {"namespace": self.name, "accept_unenforced_network_policies": True} | small | keys

    def settings(self, **keys):
        return KubernetesSettings(**self.keys(**keys))

    def toml(self):
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in self.keys().items())
        return f"[sandbox.kubernetes]\n{''.join(lines)}"


def borrow(module, *names):
    """The module's tests whose names hold one of `names`, for whatever kind the fixtures give."""
    tests = {}
    for part in names:
        (name,) = [name for name in vars(module) if name.startswith("test_") and part in name]
        original = getattr(module, name)
        test = tests[name] = types.FunctionType(original.__code__, original.__globals__, name)
        marks = getattr(original, "pytestmark", ())
        test.pytestmark = [mark for mark in marks if mark.args[:1] != ("sandbox_kind",)]
    return tests
