"""The images of the manifests, made where no registry can be reached."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.k8s.cluster import ROOT
from tests.sandbox.fixtures import IMAGE as BASE
from tests.sandbox.fixtures import require

MACHINIST = "localhost/machinist:test"
NATS = "localhost/nats:test"


def provide_images(cluster, folder):
    require("docker")
    _build(MACHINIST, ROOT, f"--build-arg=BASE={BASE}")
    # A stand-in for the official image: a real server, with the same entry point.
    shutil.copy(Path(sys.executable).with_name("nats-server"), folder)
    (folder / "Dockerfile").write_text(
        f'FROM {BASE}\nCOPY nats-server /\nENTRYPOINT ["/nats-server"]\n'
    )
    _build(NATS, folder)
    for image in (MACHINIST, NATS):
        cluster.load(image)


def _build(image, context, *options):
    # The engine of scripts/private-docker has no bridge.
    command = ["docker", "build", "--network=host", f"--tag={image}", *options, context]
    subprocess.run(command, check=True)
