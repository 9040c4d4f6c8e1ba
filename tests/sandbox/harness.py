"""A trusted repository, a gateway that only listens, and shorthands."""

import asyncio
import os
import secrets
import subprocess
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import psutil
import pytest

from machinist_events.policy import Environment
from machinist_gateway.permit import Traffic
from machinist_sandbox.contract import Command, Source
from tests.sandbox.fixtures import IMAGE


def kinds(*names):
    return pytest.mark.parametrize("sandbox_kind", names, indirect=True)


# For what lies above the backends' seam, and so is the same in all of them.
one_kind = kinds("bubblewrap")
every_kind = kinds("bubblewrap", "docker", "host")


class Repository:
    def __init__(self, git_dir):
        self.git_dir = git_dir
        self.git("init", "--quiet", "--bare")

    def git(self, *args, stdin=b""):
        env = {"PATH": os.environ["PATH"], "GIT_DIR": str(self.git_dir)}
        return subprocess.check_output(["git", *args], input=stdin, env=env)

    def commit(self, files, parent=None):
        """On no branch. A file is its text, None to delete it, or a mode and a SHA or text."""
        script = (
            f"commit refs/scratch\ncommitter test <> 0 +0000\ndata 0\nfrom {parent or '0' * 40}\n"
        )
        for path, content in files.items():
            mode, text = content if isinstance(content, tuple) else ("100644", content)
            if text is None:
                script += f"D {path}\n"
            elif mode == "160000":
                script += f"M {mode} {text} {path}\n"
            else:
                script += f"M {mode} inline {path}\ndata {len(text.encode())}\n{text}\n"
        self.git("fast-import", "--quiet", "--force", stdin=script.encode())
        sha = self.git("rev-parse", "refs/scratch").decode().strip()
        self.git("update-ref", "-d", "refs/scratch")
        return sha

    def source(self, files=None, change=None):
        base = self.commit(files or {"readme": "hello\n"})
        return Source(
            "acme/shop", self.git_dir, base, self.commit(change, base) if change else base
        )

    def take(self, bundle, parent):
        """Check a bundle strictly, and return its commit."""
        header, _, pack = bundle.partition(b"\n\n")
        self.git("index-pack", "--stdin", "--strict", "--fix-thin", stdin=pack)
        commit = header.splitlines()[-1].split()[0].decode()
        assert self.git("rev-parse", f"{commit}^@").decode().split() == [parent]
        return commit

    def changes(self, bundle, parent):
        """Each changed path with its new mode: 000000 for a deletion."""
        commit = self.take(bundle, parent)
        fields = self.git("diff-tree", "-r", "-z", parent, commit).split(b"\0")[:-1]
        pairs = zip(fields[::2], fields[1::2], strict=True)
        return {os.fsdecode(path): line.split()[1].decode() for line, path in pairs}


class ListeningGateway:
    """Keeps each permit, and counts the first line of a connection as a host that was reached."""

    def __init__(self, ca_bundle=None):
        self.ca_bundle = ca_bundle
        self.permits = []

    def sandbox_env(self, url, service_ports=()):
        return {"GATEWAY": url}

    @property
    def base_setups(self):
        return sum(permit.any_public_host for permit in self.permits)

    @asynccontextmanager
    async def admit(self, permit, url):
        self.permits.append(permit)
        visit = SimpleNamespace(traffic=Traffic(), exhausted=asyncio.Event())

        async def serve(sock):
            with sock:
                host = (await asyncio.get_running_loop().sock_recv(sock, 100)).decode()
                visit.traffic.hosts.add(host)
                if host == "exhaust":
                    visit.exhausted.set()

        visit.serve = serve
        yield visit


def call(host):
    """A shell command that tells a `ListeningGateway` of a host."""
    return f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/${{GATEWAY##*:}}; printf {host} >&3; cat <&3'"


def environment(*setup, **keys):
    return Environment(**{"image": IMAGE, "setup": setup} | keys)


def checkout(sandbox, source, env=None, setup="base", read_only=False):
    return sandbox.workspace(source, env or environment(), setup=setup, read_only=read_only)


async def run(workspace, script, **keys):
    return await workspace.run(Command(**{"argv": ["sh", "-c", script], "timeout_s": 60} | keys))


async def output(workspace, script, **keys):
    outcome = await run(workspace, script, **keys)
    assert outcome.exit_code == 0, outcome.stderr
    return outcome.stdout.decode()


class Sleeper:
    """A process that can be told from all others on this machine, containers included."""

    def __init__(self):
        self.seconds = f"300.{secrets.randbelow(10**12)}"
        self.detached = f"setsid sleep {self.seconds} &"

    def is_alive(self):
        lines = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
        return ["sleep", self.seconds] in lines


async def kill_an_owner(kind, home, repository, *cluster_keys):
    """Start another process that runs a command, kill it, and wait for the command to end too."""
    sleeper = Sleeper()
    arguments = [kind, home, repository.git_dir, f"{sleeper.detached} sleep 300", *cluster_keys]
    program = [sys.executable, "-m", "tests.sandbox.owner"]
    owner = await asyncio.create_subprocess_exec(*program, *arguments)
    try:
        await until(sleeper.is_alive)
    finally:
        owner.kill()
        await owner.wait()
    await until(lambda: not sleeper.is_alive())


async def until(condition):
    for _ in range(1200):
        if condition():
            return
        await asyncio.sleep(0.05)
    raise AssertionError(f"{condition} never came true")
