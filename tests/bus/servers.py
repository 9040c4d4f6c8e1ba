"""A NATS server under a configuration from deploy/nats, on a free loopback port."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.scene import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy/nats"


@contextmanager
def nats_server(configuration, folder, env):
    program = shutil.which("nats-server", path=f"{Path(sys.executable).parent}:{os.defpath}")
    command = [program, "-c", configuration, "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", "."]
    with subprocess.Popen(command, cwd=folder, env=env) as server:
        try:
            ports = wait_for(
                lambda: "".join(each.read_text() for each in folder.glob("*.ports")), 20
            )
            yield json.loads(ports)["nats"][0]
        finally:
            server.kill()
