"""Finds out whether the cluster enforces network policies, which it may merely accept.

A witness pod listens on two ports. A pod with a sandbox's labels tries both: policy allows one and
forbids the other. Silence from the second means "blocked" only while the first answers.
"""

import asyncio
import time
from contextlib import AsyncExitStack

from machinist_config.sandbox import SandboxSettings
from machinist_events.faults import FaultError
from machinist_events.tasks import together
from machinist_sandbox.kubernetes import causes, manifest
from machinist_sandbox.kubernetes.api import Api
from machinist_sandbox.kubernetes.manifest import HELPER
from machinist_sandbox.kubernetes.pod import Pod, ignore, open_pod
from machinist_sandbox.steward import PYTHON

ALLOWED_PORT, FORBIDDEN_PORT = 7001, 7002
_SETTLING_S = 10  # a network plugin may learn of a new pod late
_ACCEPT = "sandbox.kubernetes.accept_unenforced_network_policies"
_LISTEN = """\
import socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
servers = [socket.create_server((sys.argv[1], int(port)), family=family) for port in sys.argv[2:]]
sys.stdin.read()
"""
_TRY = """\
import socket, sys
for port in sys.argv[2:]:
    try:
        socket.create_connection((sys.argv[1], int(port)), timeout=1.5).close()
        print("open")
    except OSError:
        print("closed")
"""


async def require(api: Api, settings: SandboxSettings) -> None:
    async with AsyncExitStack() as stack:

        async def start(component: str) -> Pod:
            wanted = manifest.pod(settings, [manifest.helper(settings)], component=component)
            return await stack.enter_async_context(open_pod(api, settings.kubernetes, wanted))

        witness, prober = await together(start("witness"), start("sandbox"))
        address = await _listen(witness, stack)
        deadline = time.monotonic() + _SETTLING_S
        while (seen := await _try(prober, address)) != ["open", "closed", "open"]:
            if time.monotonic() > deadline:
                raise _verdict(seen, api.namespace)
            await asyncio.sleep(1)


async def _listen(witness: Pod, stack: AsyncExitStack) -> str:
    address: str = (await witness.until(HELPER, causes.is_running))["status"].get("podIP", "")
    argv = [PYTHON, "-I", "-S", "-c", _LISTEN, address, str(FORBIDDEN_PORT), str(ALLOWED_PORT)]
    # One process opens both in this order, so the allowed port never listens alone.
    await stack.enter_async_context(witness.execute(HELPER, argv, ignore, ignore))
    return address


async def _try(prober: Pod, address: str) -> list[str]:
    ports = map(str, (ALLOWED_PORT, FORBIDDEN_PORT, ALLOWED_PORT))
    output = bytearray()
    argv = [PYTHON, "-I", "-S", "-c", _TRY, address, *ports]
    await prober.call("try the network", argv, None, output.extend)
    return output.decode().split()


def _verdict(seen: list[str], namespace: str) -> FaultError:
    if seen[1:2] == ["open"]:
        return FaultError(
            f"Network policies are not enforced in the namespace {namespace}: a sandbox reached "
            "a port that they forbid, so agents and tests could bypass the gateway.",
            "Install a network plugin that enforces them and apply deploy/k8s/base/sandboxes, "
            f"or accept the risk with {_ACCEPT} = true.",
        )
    return FaultError(
        f"The check of network policies in the namespace {namespace} proved nothing: a sandbox "
        f"did not reach port {ALLOWED_PORT} of the witness pod, which they should allow.",
        "Apply all the policies of deploy/k8s/base/sandboxes, and check the network between pods.",
        kind="transient",
    )
