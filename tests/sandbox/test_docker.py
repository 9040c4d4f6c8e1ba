import asyncio
import platform
import secrets
import subprocess
import sys
from contextlib import closing

import docker
import pytest

from machinist_events.faults import FaultError
from machinist_sandbox.contract import Platform, Program
from machinist_sandbox.docker.backend import HOME_LABEL, home_label
from tests.sandbox.fixtures import IMAGE
from tests.sandbox.harness import Sleeper, checkout, environment, kinds, output, run, until
from tests.sandbox.images import image, libraries

pytestmark = kinds("docker")


@pytest.fixture
def client(sandbox_kind):
    with closing(docker.from_env()) as client:
        yield client


def ours(home):
    return f"{HOME_LABEL}={home_label(home / 'sandboxes/docker')}"


def test_the_engine_need_not_see_our_files(sandbox_kind, tmp_path):
    steps = f"""
        set -e
        mount -t tmpfs none {tmp_path}
        {sys.executable} -m tests.sandbox.owner docker {tmp_path}/home {tmp_path}/git "$0"
        {sys.executable} -c 'import pathlib, tests.sandbox.fixtures as f
f.remove_volumes(pathlib.Path("{tmp_path}/home"))'
        """
    script = "cp /machinist/programs/head/HEAD copy"
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", steps, script]
    assert subprocess.check_output(argv, text=True) == "copy\n"
    assert list(tmp_path.iterdir()) == []


async def test_an_image_needs_only_a_shell(sandbox, repository):
    files = {path: path for path in ("/bin/sh", *libraries("/bin/sh"))}
    with image(files, ['ENTRYPOINT ["/absent"]', "USER 4242", "ENV KEPT=yes"]) as name:
        env = environment("echo made > made", image=name)
        machine = "x64" if platform.machine() == "x86_64" else "arm64"
        assert await sandbox.platform(env) == Platform("linux", machine, "glibc")
        assert not await sandbox.finds(env, "git")
        source = repository.source()
        async with checkout(sandbox, source, env) as workspace:
            assert await output(workspace, "read word < made; echo $word $KEPT; : > new") == (
                "made yes\n"
            )
            assert list(repository.changes(await workspace.collect(), source.head)) == ["new"]
        assert workspace.image.startswith("sha256:")


async def test_an_image_that_cannot_be_pulled_is_reported_with_the_registrys_words(sandbox):
    async def registry(reader, writer):
        request = await reader.read(4096)
        status = b"404 Not Found" if b"manifests" in request else b"200 OK"
        body = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "no such tag"}]}'
        writer.write(b"HTTP/1.0 %s\r\ncontent-type: application/json\r\n\r\n%s" % (status, body))
        writer.close()

    async with await asyncio.start_server(registry, "127.0.0.1") as server:
        name = f"127.0.0.1:{server.sockets[0].getsockname()[1]}/absent:1"
        with pytest.raises(FaultError, match=f"{name} could not be pulled: .*no such tag"):
            await sandbox.platform(environment(image=name))


async def test_a_program_is_copied_once_and_again_if_cut_short_or_changed(
    sandbox, sandbox_home, repository, client, tmp_path
):
    program = Program("tool", tmp_path / "tool")
    program.path.write_text(text := secrets.token_hex())
    source = repository.source()

    def volumes():
        return client.volumes.list(filters={"label": [ours(sandbox_home), "machinist.program"]})

    async with checkout(sandbox, source) as one, checkout(sandbox, source) as two:

        async def read(workspace):
            path = workspace.locate(program)
            script = f"cat {path}; stat -c ' %i:%z' {path}; ! touch {path}"
            return (await output(workspace, script, programs=[program])).split()

        first, second = await asyncio.gather(read(one), read(two))
        assert first == second == await read(one)
        assert first[0] == text

        cut_short = ["sh", "-c", "rm /v/.complete; echo half > /v/tool"]
        mount = [f"{volumes()[0].name}:/v"]
        client.containers.run(IMAGE, cut_short, volumes=mount, network_mode="none", remove=True)
        assert (await read(one))[0] == text

        program.path.write_text(text[::-1])
        assert (await read(one))[0] == text[::-1]
        assert len(volumes()) == 1


async def test_losing_the_helper_is_a_fault_and_not_a_failed_command(
    workspace, sandbox_home, client
):
    sleeper = Sleeper()
    running = asyncio.create_task(run(workspace, f"sleep {sleeper.seconds}"))
    await until(sleeper.is_alive)
    listed = client.api.containers(filters={"label": ours(sandbox_home)})
    (helper,) = [each for each in listed if "steward" in each["Command"]]
    client.api.kill(helper)
    with pytest.raises(FaultError, match="helper container failed"):
        await running
