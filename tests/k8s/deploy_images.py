"""The images of the manifests, made where no registry can be reached."""

import subprocess
from secrets import token_hex

from tests.k8s.cluster import ROOT
from tests.sandbox.fixtures import IMAGE as BASE
from tests.sandbox.fixtures import require

MACHINIST = "localhost/machinist:test"
NATS = "localhost/nats:test"


def provide_images(cluster, folder):
    require("docker")
    _build(MACHINIST, ROOT, f"--build-arg=BASE={BASE}")
    # A stand-in for the official image, with the same entry point. Of Debian's builds, that of
    # unstable is the nearest to the version that the manifests pin.
    fetch = [ROOT / "scripts/debian-program", "nats-server", folder / "nats-server", "sid"]
    subprocess.run(fetch, check=True)
    (folder / "Dockerfile").write_text(
        f'FROM {BASE}\nCOPY nats-server /\nENTRYPOINT ["/nats-server"]\n'
    )
    _build(NATS, folder)
    for image in (MACHINIST, NATS):
        cluster.load(image)
    # The node unpacks an image for its first pod, and ten first pods would each do so at once.
    once = (
        "--namespace=default",
        "--rm",
        "--attach",
        "--restart=Never",
        "--pod-running-timeout=9m",
    )
    cluster.kubectl("run", f"unpack-{token_hex(4)}", f"--image={MACHINIST}", *once, "--", "version")


def _build(image, context, *options):
    # The engine of scripts/private-docker has no bridge.
    command = ["docker", "build", "--network=host", f"--tag={image}", *options, context]
    subprocess.run(command, check=True)
