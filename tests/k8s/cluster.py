"""The cluster of `scripts/one-node-k8s`, which has a network namespace of its own."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/one-node-k8s"
STATE = Path(os.environ.get("K8S_STATE", "/var/tmp/one-node-k8s"))
NODE_IP = "10.244.0.1"  # where pods reach a server that was started inside


def script(*args, stdin=None):
    done = subprocess.run([SCRIPT, *args], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"{args}: {done.stdout}{done.stderr}"
    return done.stdout


def is_running():
    return subprocess.run([SCRIPT, "running"]).returncode == 0


class Cluster:
    def inside(self, *argv):
        """A command line that runs in the cluster's network, with kubectl and KUBECONFIG set."""
        return [str(SCRIPT), "exec", *map(str, argv)]

    def run(self, *argv, stdin=None):
        return script("exec", *argv, stdin=stdin)

    def kubectl(self, *args, stdin=None):
        return self.run("kubectl", *args, stdin=stdin)

    def get(self, *args):
        return json.loads(self.kubectl("get", "--output=json", *args))

    def load(self, image):
        """Copy an image from the Docker engine at DOCKER_HOST, unless the node has it already."""
        inspect = ["docker", "image", "inspect", "--format={{.Id}}", image]
        identity = subprocess.check_output(inspect, text=True)
        note = STATE / f"loaded-{image.replace('/', '_')}"
        if note.exists() and note.read_text() == identity:
            return
        with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE) as save:
            subprocess.run([SCRIPT, "load", "-"], stdin=save.stdout, check=True)
        assert save.returncode == 0
        note.write_text(identity)
