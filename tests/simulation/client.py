"""What nats-py's client does for Machinist, over the simulated network."""

import asyncio
import json
from contextlib import suppress
from types import SimpleNamespace

import nats.errors
from nats.aio.msg import Msg
from nats.js import errors
from nats.js.kv import KeyValue

from tests.simulation.chaos import IDLE
from tests.simulation.jetstream import matches

_TIMEOUT_S = 5


class Client:
    def __init__(self, broker, process):
        self.broker = broker
        self.process = process
        self.stats = {"reconnects": 0}
        self.subscriptions = []
        self._chaos = broker.chaos
        self._is_linked = broker.is_up
        self._backlog = []
        broker.clients = [each for each in broker.clients if not each.process.is_dead] + [self]

    @property
    def is_connected(self):
        return self._is_linked and not self.process.is_dead

    def disconnect(self):
        self._is_linked = False

    def reconnect(self):
        if not (self._is_linked or self.process.is_dead):
            self._is_linked = True
            self.stats["reconnects"] += 1
            while self._backlog:
                self._backlog.pop(0)()

    def jetstream(self):
        return JetStream(self)

    async def subscribe(self, subject, queue="", cb=None):
        self.subscriptions.append(subscription := Subscription(self, subject, queue, cb))
        return subscription

    def new_inbox(self):
        return f"_INBOX.{next(self.broker.serials)}"

    async def publish(self, subject, payload=b"", reply="", headers=None):
        weight = IDLE if ".activity." in subject else 1
        if subject.startswith("$JS.API.CONSUMER.MSG.NEXT."):
            inbox = next(each for each in self.subscriptions if matches(each.subject, reply))
            stream, consumer = subject.split(".")[-2:]
            poll = Poll(self, inbox, reply, **json.loads(payload))
            self.send("pull", consumer, IDLE, poll.open, stream, consumer)
        elif subject.startswith("$JS.ACK."):
            self.send(subject, payload, weight, self._acknowledge, subject, payload)
        else:
            args = (subject, payload, "", headers, weight)
            self.send(subject, payload, weight, self.broker.route, *args)

    async def request(self, subject, payload=b"", timeout=0.5, headers=None):  # noqa: ASYNC109
        if subject.startswith("$JS.API."):
            data = await self.call(subject, payload, IDLE, self.broker.answer, subject, payload)
            return Msg(self, data=data)
        if subject.startswith(("machinist.log.", "machinist.blob.", "$KV.")):
            store = self.broker.acknowledged
            return Msg(
                self, data=await self.call(subject, payload, 1, store, subject, payload, headers)
            )
        broker, answer = self.broker, self.broker.loop.create_future()
        inbox = self.new_inbox()

        def reply(data, headers, weight):
            broker.carry(weight, _settle, answer, Msg(self, data=data, headers=headers))

        def arrive():
            if not broker.route(subject, payload, inbox, headers, weight):
                broker.carry(IDLE, _settle, answer, nats.errors.NoRespondersError())

        broker.inboxes[inbox] = reply
        self.send(subject, payload, weight := 1 if b'"tell"' in payload else IDLE, arrive)
        return await self.within(timeout, answer)

    async def call(self, name, about, weight, work, *args):
        """Have the server do some work, and wait for what comes of it."""
        chaos = self._chaos
        if weight == IDLE and self._is_instant():
            chaos.note(self.process.name, name, about)
            return work(*args)
        answer = self.broker.loop.create_future()
        is_append = name.startswith("machinist.log.")

        def arrive():
            try:
                outcome = work(*args)
            except nats.errors.Error as error:
                outcome = error
            if not (is_append and chaos.strikes("append's answer lost")):
                self.broker.carry(weight, _settle, answer, outcome)

        is_late = is_append and not self.process.is_dead and chaos.strikes("append landed late")
        after_s = chaos.lasts(_TIMEOUT_S + chaos.lateness_s()) if is_late else 0
        self.send(name, about, weight, arrive, after_s=after_s)
        return await self.within(_TIMEOUT_S, answer)

    def _is_instant(self):
        """Most polls and reads skip the network, which is where a run's CPU time would go."""
        return self.is_connected and self._chaos.random.random() > IDLE * 2

    def send(self, name, about, weight, arrive, *args, after_s=0):
        self.process.before_effect(weight)
        self._chaos.note(self.process.name, name, about)
        if self._is_linked:
            self.broker.carry(weight, arrive, *args, after_s=after_s)
        else:
            self._backlog.append(lambda: self.broker.carry(weight, arrive, *args, after_s=after_s))
        self.process.may_crash(weight / 2)

    async def within(self, timeout_s, answer):
        alarm = self.broker.loop.call_later(timeout_s, _time_out, answer)
        try:
            outcome = await answer
        finally:
            alarm.cancel()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _acknowledge(self, subject, payload):
        _, _, stream, name, _, seq, *_ = subject.split(".")
        with suppress(errors.NotFoundError):
            consumer = self.broker.stream(stream).consumer(name)
            (consumer.renew if payload == Msg.Ack.Progress else consumer.acknowledge)(int(seq))


def _settle(answer, outcome):
    if not answer.done():
        answer.set_result(outcome)


def _time_out(answer):
    _settle(answer, nats.errors.TimeoutError())


class Subscription:
    def __init__(self, client, subject, queue, callback):
        self.subject, self.queue = subject, queue
        self._client, self._callback = client, callback
        self._inbox = asyncio.Queue()

    def receive(self, subject, reply, data, headers):
        if self._client.is_connected and self in self._client.subscriptions:
            message = Msg(self._client, subject, reply, data, headers)
            if self._callback:
                self._client.broker.loop.create_task(self._callback(message), eager_start=True)
            else:
                self._inbox.put_nowait(message)

    @property
    async def messages(self):
        while True:
            yield await self._inbox.get()

    async def unsubscribe(self):
        self._client.subscriptions.remove(self)


class Poll:
    """One request to a pull consumer. It ends in a status unless its batch is filled."""

    def __init__(self, client, inbox, address, batch, expires=0, no_wait=False):
        self._client, self._inbox, self._address = client, inbox, address
        self._batch = self._wanted = batch
        self._expires_s = 1e-6 if no_wait else expires / 1e9
        self._no_wait = no_wait

    @property
    def is_listening(self):
        return self._client.is_connected and self._inbox in self._client.subscriptions

    def open(self, stream, consumer):
        broker = self._client.broker
        try:
            broker.stream(stream).consumer(consumer).pull(self, self._batch, self._expires_s)
        except errors.NotFoundError:
            self._say("503")
        else:
            broker.loop.call_later(self._expires_s, self._expire)

    def send(self, *parts):
        self._wanted -= 1
        self._client.broker.carry(1, self._inbox.receive, *parts)

    def _expire(self):
        if self._wanted:
            self._say("404" if self._no_wait and self._wanted == self._batch else "408")

    def _say(self, status):
        parts = self._address, "", b"", {"Status": status}
        self._client.broker.carry(IDLE, self._inbox.receive, *parts)


class JetStream:
    _prefix = "$JS.API"  # the library's own `KeyValue` runs on top of this, and reads it

    def __init__(self, client):
        self._client, self._broker = client, client.broker

    def publish(self, subject, payload=b"", headers=None, msg_ttl=None):
        weight = IDLE if "-leases." in subject else 1
        store = self._broker.store
        return self._client.call(subject, payload, weight, store, subject, payload, headers)

    async def get_msg(self, stream, seq=None, subject=None, direct=False):
        if found := await self._call("get", stream, lambda s: self._broker.stream(s).last(subject)):
            return found
        raise errors.NotFoundError

    async def key_value(self, bucket):
        try:
            await self._call("stream info", stream := f"KV_{bucket}", self._broker.stream)
        except errors.NotFoundError:
            raise errors.BucketNotFoundError from None
        return KeyValue(bucket, stream, f"$KV.{bucket}.", self, direct=False)

    def add_stream(self, config):
        return self._call("add stream", config.name, lambda _: self._broker.add_stream(config))

    def purge_stream(self, stream, subject):
        return self._call("purge", stream, self._broker.purge, subject)

    def add_consumer(self, stream, config):
        return self._call("add", stream, lambda s: _info(self._broker.add_consumer(s, config)))

    def consumer_info(self, stream, name):
        return self._call("info", stream, lambda s: _info(self._broker.stream(s).consumer(name)))

    def delete_consumer(self, stream, name):
        return self._call("delete consumer", stream, self._broker.delete_consumer, name)

    def _call(self, name, stream, work, *args):
        return self._client.call(name, stream, IDLE, work, stream, *args)


def _info(consumer):
    waiting, pending = len(consumer.waiting()), len(consumer.pending)
    return SimpleNamespace(name=consumer.name, num_waiting=waiting, num_pending=pending)
