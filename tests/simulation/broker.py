"""A NATS server, and the unreliable network between it and its clients."""

from base64 import b64encode
from contextlib import suppress
from itertools import count

import msgspec
from nats.js import api
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError

from tests.simulation.jetstream import Consumer, Stream, matches

_MISHAPS = ("message lost", "message late", "message repeated", "NATS restart")
_NO_MESSAGE = {"error": {"code": 404, "err_code": 10037}}
_NO_STREAM = {"error": {"code": 404, "err_code": 10059}}


class Broker:
    def __init__(self, chaos, on_append=None):
        self.chaos = chaos
        self.loop = chaos.loop
        self.streams = {}
        self.clients = []
        self.inboxes = {}
        self.serials = count(1)
        self.is_up = True
        self._life = 0
        self._on_append = on_append

    def carry(self, weight, arrive, *args, after_s=0):
        """One message, in either direction. None outlives a restart of the server."""
        chaos, life = self.chaos, self._life
        match chaos.one_of(_MISHAPS, weight):
            case None:
                pass
            case "message lost":
                return
            case "message late":
                after_s += chaos.lateness_s()
            case "message repeated":
                self.loop.call_later(chaos.lateness_s(), self._land, life, arrive, args)
            case "NATS restart":
                self.loop.call_later(chaos.latency_s(), self.restart, chaos.lateness_s())
        self.loop.call_later(after_s + chaos.latency_s(), self._land, life, arrive, args)

    def _land(self, life, arrive, args):
        if life == self._life:
            arrive(*args)

    def restart(self, down_s):
        self.chaos.note("nats", "goes down")
        self._life += 1
        self.is_up = False
        for name, stream in list(self.streams.items()):
            for consumer in list(stream.consumers):
                self.delete_consumer(name, consumer)
            if stream.config.storage == api.StorageType.MEMORY:
                del self.streams[name]
        for client in self.clients:
            client.disconnect()
        self.loop.call_later(down_s, self._land, self._life, self._come_up, ())

    def _come_up(self):
        self.chaos.note("nats", "is up")
        self.is_up = True
        for client in self.clients:
            after_s = self.chaos.random.uniform(0, 0.2)
            self.loop.call_later(after_s, self._land, self._life, client.reconnect, ())

    def route(self, subject, data, reply, headers, weight):
        """Whether anybody was there to take it."""
        if answer := self.inboxes.get(subject):
            answer(data, headers, weight)
            return True
        if subject.startswith("machinist.work."):  # the one stream that is written without a reply
            with suppress(NoStreamResponseError, APIError):
                self.store(subject, data, headers)
            return True
        listeners = [
            each
            for client in self.clients
            if client.is_connected
            for each in client.subscriptions
            if matches(each.subject, subject)
        ]
        chosen = [each for each in listeners if not each.queue]
        if group := [each for each in listeners if each.queue]:
            chosen.append(self.chaos.random.choice(group))
        for each in chosen:
            self.carry(weight, each.receive, subject, reply, data, headers)
        return bool(chosen)

    def store(self, subject, data, headers):
        name = _stream_of(subject, self.streams)
        if name is None:
            raise NoStreamResponseError
        seq = self.streams[name].store(subject, data, headers)
        if self._on_append and name == "MACHINIST_LOG":
            self._on_append(subject, data)
        return api.PubAck(name, seq)

    def acknowledged(self, subject, data, headers):
        """As `store`, with the answer in the form that it has on the wire."""
        try:
            return msgspec.json.encode({"seq": self.store(subject, data, headers).seq})
        except APIError as error:
            return msgspec.json.encode({"error": {"code": error.code, "err_code": error.err_code}})

    def answer(self, subject, data):
        """The calls of JetStream's API that Machinist makes without the library's help."""
        match subject.split(".")[2:]:
            case ["STREAM", "NAMES"]:
                return msgspec.json.encode({"streams": list(self.streams) or None})
            case ["STREAM", "INFO", name] if name in self.streams:
                return b'{"created": "before the run"}'
            case ["STREAM", "MSG", "GET", name]:
                return msgspec.json.encode(self._get(name, **msgspec.json.decode(data)))
        raise NotImplementedError(subject)

    def _get(self, name, last_by_subj=None, next_by_subj=None, seq=0):
        if not (stream := self.streams.get(name)):
            return _NO_STREAM
        found = stream.last(last_by_subj) if last_by_subj else stream.next(next_by_subj, seq)
        if found is None:
            return _NO_MESSAGE
        data = b64encode(found.data).decode()
        return {"message": {"subject": found.subject, "seq": found.seq, "data": data}}

    def stream(self, name):
        if name not in self.streams:
            raise NotFoundError(**_NO_STREAM["error"])
        return self.streams[name]

    def add_stream(self, config):
        self.streams.setdefault(config.name, Stream(config, self.loop))

    def purge(self, name, pattern):
        stream = self.stream(name)
        for message in stream.matching(pattern):
            stream.remove(message.seq)
            for consumer in stream.consumers.values():
                consumer.pending = [each for each in consumer.pending if each is not message]
                consumer.acknowledge(message.seq)

    def add_consumer(self, name, config):
        stream, called = self.stream(name), config.durable_name or f"c{next(self.serials)}"
        if called not in stream.consumers:
            consumer = stream.consumers[called] = Consumer(called, config, stream)
            for message in stream.matching(">"):
                consumer.offer(message)
        return stream.consumers[called]

    def delete_consumer(self, name, consumer):
        self.stream(name).consumer(consumer).end()
        del self.streams[name].consumers[consumer]


def _stream_of(subject, streams):
    for name, stream in streams.items():
        if matches(stream.config.subjects[0], subject):
            return name
    return None
