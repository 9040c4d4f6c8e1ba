import json
import shutil
import subprocess
import sys

import pytest

from machinist_cli.embedded.server import Address

CLIENT = """
import dataclasses, json, pathlib, sys
from machinist_cli.embedded.server import embedded_server
with embedded_server(pathlib.Path(sys.argv[1])) as address:
    print(json.dumps(dataclasses.asdict(address)), flush=True)
    sys.stdin.read()
"""


class Client(subprocess.Popen):
    """Another process, in a terminal session of its own, that stays until its input closes."""

    def __init__(self, home):
        super().__init__(
            [sys.executable, "-c", CLIENT, home],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )

    def address(self):
        return Address(**json.loads(self.stdout.readline()))


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def start_client():
    clients = []

    def start(home):
        clients.append(Client(home))
        return clients[-1]

    yield start
    for client in clients:
        with client:
            client.kill()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Hides every real nats-server; `install(folder, script)` appends a stand-in to PATH."""
    sleep = shutil.which("sleep")
    (tmp_path / "python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    folders = [str(tmp_path)]
    monkeypatch.setenv("PATH", folders[0])

    def install(folder, script, version="2.10.0"):
        program = tmp_path / folder / "nats-server"
        program.parent.mkdir(exist_ok=True)
        program.write_text(
            f"#!/bin/sh\nsleep='{sleep}'\n"
            f'[ "$1" = --version ] && echo "nats-server: v{version}" && exit\n{script}\n'
        )
        program.chmod(0o755)
        folders.append(str(program.parent))
        monkeypatch.setenv("PATH", ":".join(folders))
        return program

    return install
