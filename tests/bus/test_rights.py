"""deploy/nats/accounts.conf on a real server: a worker can do its work, and nothing else."""

import asyncio
from contextlib import AsyncExitStack, suppress
from copy import replace

import msgspec
import pytest

from machinist_cli.wiring import running
from machinist_events import schema as ev
from machinist_events.bus import connect
from machinist_events.desk import Tell
from machinist_events.faults import FaultError
from machinist_events.outages import OUTAGES
from machinist_events.steps import Question
from machinist_events.storage import Storage
from machinist_events.worker import Crew
from machinist_orchestrator.service import Orchestrator
from tests.bus.servers import DEPLOY, nats_server
from tests.bus.test_work import ASSIGNED, at_rest, logged
from tests.core.table import ISSUE, KEY, gated

USERS = ("orchestrator", "intake", "publisher", "agent-runner", "gate")
KEY_OF_ISSUE = ISSUE.ref.key
GATE_RESULT = ev.StepSucceeded(step="2-baseline", attempt=1, result=gated())
FORBIDDEN = {
    f"machinist.log.{KEY_OF_ISSUE}": b"junk",
    f"machinist.ask.shared.gate.{KEY_OF_ISSUE}": msgspec.json.encode(Tell(GATE_RESULT)),
    f"machinist.ask.shared.intake.{KEY_OF_ISSUE}": msgspec.json.encode(
        Tell(ev.Cancelled(actor="a worker"))
    ),
    f"$KV.machinist-status.{KEY_OF_ISSUE}": b"",
    "$JS.API.STREAM.DELETE.MACHINIST_LOG": b"",
    "$JS.API.STREAM.DELETE.MACHINIST_BLOBS": b"",
    "$JS.API.STREAM.UPDATE.MACHINIST_LOG": b'{"name":"MACHINIST_LOG","max_msgs":1,'
    b'"subjects":["machinist.log.*"],"deny_delete":true,"deny_purge":true}',
}


@pytest.fixture
async def buses(tmp_path):
    configuration = tmp_path / "nats.conf"
    (tmp_path / "accounts.conf").symlink_to(DEPLOY / "accounts.conf")
    configuration.write_text('jetstream { store_dir: "store" }\ninclude "accounts.conf"')
    passwords = {f"{user.upper().replace('-', '_')}_PASSWORD": f"{user}-pw" for user in USERS}
    async with AsyncExitStack() as stack:
        url = stack.enter_context(nats_server(configuration, tmp_path, passwords))
        buses = {}
        for user in USERS:
            storage = Storage() if user == "orchestrator" else None
            opened = connect(url, None, storage, user=user, password=f"{user}-pw")
            buses[user] = await stack.enter_async_context(opened)
        yield buses


async def test_a_worker_gets_nothing_into_the_log_directly_or_by_a_reply_subject(buses):
    keeper, runner = buses["orchestrator"], buses["agent-runner"]
    started, tried = asyncio.Event(), asyncio.Event()

    async def perform(_):
        started.set()
        await tried.wait()
        return Question((await runner.blobs.get(await runner.blobs.put(b"Why?"))).decode())

    crew = Crew(runner, "agent-runner", perform, str, slots=1)
    async with running(Orchestrator(keeper, KEY).serve(), crew.serve()):
        await buses["intake"].desk.tell("intake", ISSUE.ref, replace(ASSIGNED, job="job_1"))
        await started.wait()
        before = await keeper.log.read(ISSUE.ref)
        digest = await runner.blobs.put(b"evidence")
        answerers = {
            f"machinist.ask.shared.agent-runner.{KEY_OF_ISSUE}": b'{"type":"recall"}',
            f"machinist.blob.{digest}.0": b"spoilt",
            "$JS.API.STREAM.MSG.GET.MACHINIST_BLOBS": b'{"seq":1}',
            "$JS.API.STREAM.NAMES": b"",
            "$JS.API.CONSUMER.MSG.NEXT.MACHINIST_WORK.shared+agent-runner": b'{"no_wait":true}',
            "$JS.API.CONSUMER.MSG.NEXT.MACHINIST_WORK.shared+gate": b'{"no_wait":true}',
        }
        for subject, data in FORBIDDEN.items():
            with suppress(*OUTAGES):
                await runner.client.request(subject, data, timeout=0.2)
            for answerer, request in answerers.items():
                await runner.client.publish(answerer, request, reply=subject)
        with pytest.raises(FaultError, match="may not report"):
            await runner.desk.tell("agent-runner", ISSUE.ref, GATE_RESULT)
        with pytest.raises(FaultError, match="only about its own steps"):
            await runner.desk.recall("agent-runner", ISSUE.ref)

        assert await keeper.log.read(ISSUE.ref) == before
        assert await keeper.blobs.get(digest) == b"evidence"
        assert (await keeper.statuses.get(ISSUE.ref)).label == "machinist:planning"
        await buses["gate"].desk.tell("gate", ISSUE.ref, GATE_RESULT)
        tried.set()
        assert "Why?" in (await at_rest(keeper)).reason
    assert len(await logged(keeper, ev.StepSucceeded)) == 2
    for reader in ("intake", "publisher"):
        assert list(await buses[reader].issues()) == [ISSUE.ref]


async def test_a_wrong_password_is_no_outage(buses):
    url = buses["gate"].client.connected_url.geturl()
    with pytest.raises(FaultError, match="password") as raised:
        async with connect(url, None, None, user="gate", password="wrong"):
            pass
    assert raised.value.fault.kind == "permanent"
