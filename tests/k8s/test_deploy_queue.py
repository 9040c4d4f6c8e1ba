"""What a rolling update asks of the work queue on three NATS nodes, here on loopback."""

import asyncio
import json
import socket
from contextlib import ExitStack, aclosing

import pytest

from machinist_cli.wiring import running
from machinist_events.bus import connect
from machinist_events.faults import FaultError
from machinist_events.storage import Storage
from machinist_events.story import Step
from machinist_events.worker import Crew
from tests.bus.servers import DEPLOY, nats_server
from tests.bus.test_rights import USERS
from tests.core.table import ISSUE
from tests.scene import wait_for

PASSWORD = "a-password"


@pytest.fixture
def nodes(tmp_path):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in held]
    routes = [f"nats://{address}" for address in addresses]
    passwords = {f"{user.upper().replace('-', '_')}_PASSWORD": PASSWORD for user in USERS}
    with ExitStack() as stack:
        urls = []
        for number, address in enumerate(addresses):
            (folder := tmp_path / f"nats-{number}").mkdir()
            (folder / "accounts.conf").symlink_to(DEPLOY / "accounts.conf")
            cluster = json.dumps({"name": "machinist", "listen": address, "routes": routes})
            (folder / "nats.conf").write_text(
                f'server_name: "{folder.name}"\ncluster: {cluster}\n'
                'jetstream { store_dir: "store" }\ninclude "accounts.conf"'
            )
            urls.append(stack.enter_context(nats_server("nats.conf", folder, passwords)))
        wait_for(lambda: asyncio.run(is_provided(urls[0])))
        yield urls


async def is_provided(url):
    try:
        async with connect(url, None, Storage(3), user="orchestrator", password=PASSWORD) as bus:
            await bus.queue.provide(lease_s=5)
    except FaultError:  # the nodes have no leader yet
        return False
    return True


async def test_no_step_is_leased_to_a_worker_that_has_stopped(nodes):
    def joined(url, user):
        return connect(url, None, None, user=user, password=PASSWORD)

    async with joined(nodes[0], "orchestrator") as keeper:
        for number, url in enumerate(nodes):
            async with joined(url, "gate") as bus:
                crew = Crew(bus, "gate", None, str, slots=1, is_clustered=True)
                async with running(crew.serve()):
                    while not await keeper.queue.idle_slots("gate"):
                        await asyncio.sleep(0.05)
            step = Step(id=f"{number}-gate", kind="gate", attempt=1)
            await keeper.queue.put(ISSUE.ref, step, "run_1")

            async with joined(url, "gate") as bus, aclosing(bus.queue.leases("gate")) as leases:
                lease = await anext(leases)
                assert (lease.ticket.step, lease.expired_before) == (step.id, False)
                await lease.release()
