"""This cluster enforces no policy, so a firewall rule between the check's two pods stands in."""

import asyncio
from contextlib import ExitStack

import pytest

from machinist_events.faults import FaultError
from machinist_sandbox.kubernetes.enforcement import ALLOWED_PORT, FORBIDDEN_PORT
from machinist_sandbox.kubernetes.manifest import COMPONENT


def addresses(pods):
    found = {p["metadata"]["labels"][COMPONENT]: p["status"].get("podIP") for p in pods.values()}
    return found if found.get("sandbox") and found.get("witness") else None


@pytest.fixture
def check_while_blocking(make_sandbox, namespace, cluster):
    async def check(*ports):
        settings = namespace.settings(accept_unenforced_network_policies=False)
        opening = asyncio.create_task(make_sandbox(kubernetes=settings))
        pods = await namespace.until(addresses)
        with ExitStack() as rules:
            for port in ports:
                rule = ["FORWARD", "-s", pods["sandbox"], "-d", pods["witness"]]
                rule += ["-p", "tcp", "--dport", str(port), "-j", "DROP"]
                cluster.run("iptables", "--wait", "--insert", *rule)
                rules.callback(cluster.run, "iptables", "--wait", "--delete", *rule)
            return await opening

    yield check
    assert namespace.pods() == {}


async def test_nothing_runs_where_policies_are_not_enforced(check_while_blocking):
    with pytest.raises(FaultError, match=r"not enforced.*accept_unenforced") as raised:
        await check_while_blocking()
    assert raised.value.fault.kind == "permanent"


async def test_the_sandbox_opens_where_they_are(check_while_blocking):
    assert (await check_while_blocking(FORBIDDEN_PORT)).kind == "kubernetes"


async def test_a_network_that_carries_nothing_is_not_taken_for_enforcement(check_while_blocking):
    with pytest.raises(FaultError, match="proved nothing") as raised:
        await check_while_blocking(ALLOWED_PORT, FORBIDDEN_PORT)
    assert raised.value.fault.kind == "transient"
