"""Real sandboxes for any test. Load this module as a pytest plugin."""

import functools
import os
import shutil
from contextlib import AsyncExitStack, closing, suppress

import docker
import pytest

from machinist_config.gateway import GatewaySettings
from machinist_config.sandbox import SandboxSettings
from machinist_gateway.gateway import open_gateway
from machinist_sandbox.choice import open_sandbox
from machinist_sandbox.docker.backend import HOME_LABEL, home_label

IMAGE = os.environ.get("MACHINIST_TEST_IMAGE", "localhost/python:3.15")


@functools.cache
def is_present(kind):
    if kind != "docker":
        return kind == "host" or shutil.which("bwrap") is not None
    with suppress(docker.errors.DockerException), closing(docker.from_env()) as client:
        return bool(client.images.get(IMAGE))
    return False


def require(kind):
    if not is_present(kind):
        pytest.skip(f"needs an engine with {IMAGE}" if kind == "docker" else f"needs {kind}")
    return kind


def remove_volumes(home):
    """Remove all that a home has in the Docker engine. Call it before the home is deleted."""
    folder = home / "sandboxes/docker"
    if not folder.exists():
        return
    filters = {"label": f"{HOME_LABEL}={home_label(folder)}"}
    with closing(docker.from_env()) as client:
        for container in client.containers.list(all=True, filters=filters, ignore_removed=True):
            container.remove(force=True, v=True)
        for volume in client.volumes.list(filters=filters):
            # A program's volume is shared, and another test may be using it.
            with suppress(docker.errors.APIError):
                volume.remove()


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox_kind(request):
    return require(request.param)


@pytest.fixture
def sandbox_image():
    return IMAGE


@pytest.fixture
def sandbox_home(tmp_path):
    home = tmp_path / "sandbox-home"
    yield home
    remove_volumes(home)


@pytest.fixture
def sandbox_keys(sandbox_kind):
    return {"kind": sandbox_kind, "helper_image": IMAGE}


@pytest.fixture
async def make_sandbox(sandbox_keys, sandbox_home):
    """`await make_sandbox(**settings)`, with a real gateway unless `gateway=` gives one."""
    async with AsyncExitStack() as stack:

        async def make(gateway=None, **keys):
            settings = SandboxSettings(**sandbox_keys | keys)
            gateway = gateway or await stack.enter_async_context(
                open_gateway(GatewaySettings(), settings.private_hosts)
            )
            return await stack.enter_async_context(open_sandbox(settings, sandbox_home, gateway))

        yield make


@pytest.fixture
async def sandbox(make_sandbox):
    return await make_sandbox()
