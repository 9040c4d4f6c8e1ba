import asyncio
import os
import subprocess
from contextlib import closing, suppress

import docker
import psutil
import pytest

from machinist_config.sandbox import SandboxSettings
from machinist_sandbox.choice import open_sandbox
from machinist_sandbox.docker.backend import HOME_LABEL, home_label
from tests.sandbox.fixtures import IMAGE, remove_volumes
from tests.sandbox.harness import (
    Sleeper,
    checkout,
    environment,
    every_kind,
    kill_an_owner,
    output,
    run,
    until,
)


def lots(kind, home):
    """The lots of which anything is left."""
    if kind != "docker":
        return {path.name.partition("-")[0] for path in home.glob("sandboxes/*/lots/*")}
    filters = {"label": f"{HOME_LABEL}={home_label(home / 'sandboxes/docker')}"}
    with closing(docker.from_env()) as client:
        things = client.api.containers(all=True, filters=filters)
        things += client.api.volumes(filters)["Volumes"] or []
    return {thing["Labels"]["machinist.lot"] for thing in things}


@pytest.fixture
def other_home(tmp_path):
    home = tmp_path / ("a-long-path-" * 12) / "with: spaces, and more"
    home.mkdir(mode=0o700, parents=True)
    yield home
    remove_volumes(home)


@every_kind
async def test_a_killed_owner_leaves_no_process_and_only_its_own_things_are_swept(
    sandbox_kind, make_sandbox, sandbox_home, other_home, gateway, repository
):
    source = repository.source()
    settings = SandboxSettings(kind=sandbox_kind, helper_image=IMAGE)
    async with (
        open_sandbox(settings, other_home, gateway) as neighbour,
        checkout(neighbour, source) as of_another_home,
        checkout(await make_sandbox(gateway=gateway), source) as of_this_home,
    ):
        live = lots(sandbox_kind, sandbox_home)
        await kill_an_owner(sandbox_kind, sandbox_home, repository)
        assert lots(sandbox_kind, sandbox_home) > live

        await make_sandbox(cache_entries=0)
        assert lots(sandbox_kind, sandbox_home) == live
        assert await output(of_this_home, "cat readme") == "hello\n"
        assert await output(of_another_home, "cat readme") == "hello\n"


@every_kind
async def test_nothing_is_left_after_a_cancellation(sandbox_kind, other_home, gateway, repository):
    settings = SandboxSettings(kind=sandbox_kind, helper_image=IMAGE, cache_entries=0)
    source = repository.source()
    sleeper = Sleeper()

    async def step(sandbox):
        async with checkout(sandbox, source, environment("mkdir -p a/b; chmod 555 a")) as workspace:
            await run(workspace, f"{sleeper.detached} sleep 300")

    async with open_sandbox(settings, other_home, gateway) as sandbox:
        for moment in (lambda: lots(sandbox_kind, other_home), sleeper.is_alive):
            task = asyncio.create_task(step(sandbox))
            await until(moment)
            while task.cancel():
                await asyncio.sleep(0.01)
            assert task.cancelled()
            assert not sleeper.is_alive()
    assert lots(sandbox_kind, other_home) == set()


@pytest.mark.parametrize("sandbox_kind", ["bubblewrap"], indirect=True)
async def test_a_sandbox_that_was_orphaned_while_starting_is_ended_by_its_own_home(
    make_sandbox, sandbox_home, tmp_path
):
    def strand(folder):
        """With nobody to read its report, bubblewrap dies before it has released its child."""
        reader, writer = os.pipe()
        os.close(reader)
        argv = [
            "bwrap",
            "--info-fd",
            str(writer),
            "--unshare-pid",
            "--bind",
            str(folder),
            "/x",
            "true",
        ]
        subprocess.run(argv, pass_fds=[writer], start_new_session=True)
        os.close(writer)
        [stranded] = [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == argv]
        return stranded

    def is_waiting(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    ours = await asyncio.to_thread(strand, sandbox_home / "sandboxes/bubblewrap/lot")
    theirs = await asyncio.to_thread(strand, tmp_path / "another-home")
    try:
        await make_sandbox()
        assert (is_waiting(ours), is_waiting(theirs)) == (False, True)
    finally:
        for process in filter(is_waiting, (ours, theirs)):
            process.kill()
