"""One script of calls gets the same answers from the simulated NATS as from nats-server."""

import asyncio
import json
from contextlib import AsyncExitStack
from copy import replace

import nats
import nats.errors
from nats.js import api

from machinist_events import queue
from machinist_events.storage import LEASES, MARKS, Storage
from machinist_events.streams import ConflictError, Stream
from tests.bus.servers import nats_server
from tests.simulation.broker import Broker
from tests.simulation.chaos import Chaos, Process
from tests.simulation.client import Client
from tests.simulation.loop import VirtualLoop

_LOG, _WORK = "MACHINIST_LOG", queue.STREAM.name
_WAIT_S = 30
_WAIT_NS = _WAIT_S * 10**9


async def outcome(call):
    try:
        return await call
    except (nats.errors.Error, ConflictError) as error:
        return type(error).__name__


async def poll(client, consumer, **request):
    """The first thing that a pull consumer sends: a message, or else a status."""
    answers, inbox = asyncio.Queue(), client.new_inbox()
    await client.subscribe(inbox, cb=answers.put)
    subject = f"$JS.API.CONSUMER.MSG.NEXT.{_WORK}.{consumer}"
    await client.publish(subject, json.dumps({"batch": 1, **request}).encode(), inbox)
    answer = await asyncio.wait_for(answers.get(), _WAIT_S)
    return answer if answer.reply else (answer.subject == inbox, answer.headers["Status"])


async def core(client):
    yield await outcome(client.request("machinist.ask.a.b.c", b"", _WAIT_S))
    subscription = await client.subscribe("machinist.ask.a.*.*", queue="q")
    asking = asyncio.create_task(
        client.request("machinist.ask.a.b.c", b"?", _WAIT_S, headers={"K": "v"})
    )
    async for message in subscription.messages:
        yield message.subject, message.data, message.headers
        await client.publish(message.reply, b"!")
        break
    yield (await asking).data
    yield await outcome(client.request("machinist.ask.a.b.c", b"unanswered", 0.05))
    await subscription.unsubscribe()


async def appends(client):
    log = Stream(client, _LOG)
    for subject, after in (("a", 0), ("a", 0), ("b", 0), ("a", 2), ("a", 1), ("c", 3)):
        yield await outcome(log.write(f"machinist.log.{subject}", b"%d" % after, after))
    yield [await log.next("machinist.log.a", after) for after in range(4)]
    yield await log.last("machinist.log.a"), await log.last("machinist.log.c")
    yield [(each.subject, each.seq) async for each in log.since(0, with_data=False)]
    yield [each async for each in log.since(1)]
    yield await outcome(Stream(client, "MISSING").last("x"))
    yield await outcome(client.jetstream().publish("no.stream", b""))


async def buckets(client):
    js = client.jetstream()
    yield await outcome(js.key_value("missing"))
    marks = await js.key_value(MARKS)
    yield await outcome(marks.get("k"))
    yield await marks.create("k", b"1"), await outcome(marks.create("k", b"2"))
    yield await marks.update("k", b"3", last=1), await outcome(marks.update("k", b"4", last=1))
    yield await outcome(marks.delete("k", last=1)), await marks.delete("k", last=2)
    yield await marks.create("k", b"5"), await marks.put("k", b"6"), (await marks.get("k")).value
    yield [each async for each in Stream(client, f"KV_{MARKS}").since(0)]
    lease = next(each for each in Storage().streams() if each.name == f"KV_{LEASES}")
    brief = {"name": "KV_brief", "subjects": ["$KV.brief.>"], "max_age": 0.1}
    await js.add_stream(replace(lease, **brief, duplicate_window=0.1))
    leases = await js.key_value("brief")
    await leases.create("duty", b"")
    while await outcome(leases.get("duty")) != "KeyNotFoundError":
        await asyncio.sleep(0.05)
    yield await outcome(leases.update("duty", b"", last=1)), await leases.create("duty", b"")


async def work(client):
    js = client.jetstream()

    async def consumer(name, lease_s):
        config = api.ConsumerConfig(
            durable_name=name, filter_subject=f"machinist.work.{name}.>", ack_wait=lease_s
        )
        await js.add_consumer(_WORK, config)

    async def until(name, field, value):
        while getattr(await js.consumer_info(_WORK, name), field) != value:
            await asyncio.sleep(0.01)

    def seen(message):
        return message.data, message.metadata.num_delivered, message.metadata.sequence.stream

    await consumer("patient", 600)
    await consumer("hasty", 0.1)
    fetching = asyncio.create_task(poll(client, "patient", expires=_WAIT_NS))
    await until("patient", "num_waiting", 1)
    await client.publish("machinist.work.patient.1", b"first")
    yield seen(await fetching)
    yield await outcome(js.publish("machinist.work.patient.1", b"while it is held"))
    yield await poll(client, "patient", expires=50_000_000)
    yield await poll(client, "patient", no_wait=True)
    await (await fetching).ack()
    while isinstance(await outcome(js.publish("machinist.work.patient.1", b"again")), str):
        await asyncio.sleep(0.01)
    await until("patient", "num_pending", 1)
    await js.purge_stream(_WORK, subject="machinist.work.patient.>")
    await until("patient", "num_pending", 0)
    await js.publish("machinist.work.hasty.1", b"dropped")
    for _ in range(2):
        yield seen(message := await poll(client, "hasty", expires=_WAIT_NS))
        await message.in_progress()
    await js.delete_consumer(_WORK, "hasty")
    yield await outcome(js.consumer_info(_WORK, "hasty"))
    yield await poll(client, "hasty", expires=_WAIT_NS)


async def after_a_restart(client):
    js = client.jetstream()
    yield await Stream(client, _LOG).last("machinist.log.a")
    yield await outcome(js.consumer_info(_WORK, "patient"))
    yield await poll(client, "patient", expires=_WAIT_NS)
    await Storage().provide(client)
    yield (await js.publish("machinist.work.patient.1", b"")).seq


async def transcript(restarted):
    await Storage().provide(client := await restarted())
    told = [each for part in (core, appends, buckets, work) async for each in part(client)]
    return told + [each async for each in after_a_restart(await restarted())]


def test_the_simulated_server_answers_as_a_real_one_does(tmp_path):
    (tmp_path / "nats.conf").write_text('jetstream { store_dir: "store", sync_interval: always }')

    async def really():
        async with AsyncExitStack() as stack:

            async def restarted():
                await stack.aclose()
                for ports in tmp_path.glob("*.ports"):
                    ports.unlink()
                url = stack.enter_context(nats_server("nats.conf", tmp_path, None))
                return await stack.enter_async_context(await nats.connect(url))

            return await transcript(restarted)

    chaos = Chaos(0, loop := VirtualLoop(), is_wild=False)
    broker = Broker(chaos)

    async def restarted():
        broker.restart(0)
        return Client(broker, Process(chaos, "client"))

    pairs = zip(loop.run_until_complete(transcript(restarted)), asyncio.run(really()), strict=True)
    assert [(simulated, real) for simulated, real in pairs if simulated != real] == []
