"""The cluster of `scripts/one-node-k8s`, which has a network namespace of its own."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
SCRIPT = ROOT / "scripts/one-node-k8s"
STATE = Path(os.environ.get("K8S_STATE", "/var/tmp/one-node-k8s"))
NODE_IP = "10.244.0.1"  # where pods reach a server that was started inside
_RELAY = """
import asyncio, contextlib, socket, sys

async def copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()

async def relay(reader, writer):
    answers, requests = await asyncio.open_connection("127.0.0.1", 6443)
    await asyncio.gather(copy(reader, requests), copy(answers, writer))

async def main():
    await asyncio.start_server(relay, sock=socket.socket(fileno=int(sys.argv[1])))
    await asyncio.to_thread(sys.stdin.read)

asyncio.run(main())
"""


def script(*args, stdin=None):
    done = subprocess.run([SCRIPT, *args], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"{args}: {done.stdout}{done.stderr}"
    return done.stdout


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

    @contextmanager
    def api_server(self):
        """The API server's URL on our own loopback, for the length of the block."""
        with socket.create_server(("127.0.0.1", 0)) as door:
            argv = self.inside(sys.executable, "-c", _RELAY, door.fileno())
            with subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=[door.fileno()]) as relay:
                try:
                    yield f"https://127.0.0.1:{door.getsockname()[1]}"
                finally:
                    relay.kill()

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
