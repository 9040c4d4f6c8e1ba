"""Streams and pull consumers as nats-server keeps them, as far as Machinist uses them."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from nats.js import api
from nats.js.errors import BadRequestError, NotFoundError, ServiceUnavailableError

_EXPECTED = api.Header.EXPECTED_LAST_SUBJECT_SEQUENCE.value


@cache
def matches(pattern, subject):
    return bool(
        re.fullmatch(re.escape(pattern).replace(r"\*", "[^.]+").replace(">", ".+"), subject)
    )


@dataclass(slots=True)
class Stored:
    subject: str
    seq: int
    data: bytes
    headers: dict | None
    at: float


class Stream:
    def __init__(self, config, loop):
        self.config = config
        self.loop = loop
        self.consumers = {}
        self.last_seq = 0
        self._messages = {}
        self._seqs = {">": []}  # by subject

    def store(self, subject, data, headers):
        last = self.last(subject)
        expected = (headers or {}).get(_EXPECTED)
        if expected is not None and int(expected) != (last.seq if last else 0):
            raise BadRequestError(code=400, err_code=10071)
        if last and self.config.max_msgs_per_subject == 1:
            if self.config.discard_new_per_subject:
                raise ServiceUnavailableError(code=503, err_code=10077)
            self.remove(last.seq)
        seq = self.last_seq = self.last_seq + 1
        self._messages[seq] = Stored(subject, seq, data, headers, self.loop.now)
        self._seqs[">"].append(seq)
        self._seqs.setdefault(subject, []).append(seq)
        if self.config.max_age:
            self.loop.call_later(self.config.max_age, self.remove, seq)
        for consumer in self.consumers.values():
            consumer.offer(self._messages[seq])
        return seq

    def remove(self, seq):
        if message := self._messages.pop(seq, None):
            self._seqs[">"].remove(seq)
            self._seqs[message.subject].remove(seq)

    def last(self, subject):
        seqs = self._seqs.get(subject)
        return self._messages[seqs[-1]] if seqs else None

    def next(self, subject, seq):
        seqs = self._seqs.get(subject, ())
        at = bisect_left(seqs, seq)
        return self._messages[seqs[at]] if at < len(seqs) else None

    def matching(self, pattern):
        return [each for each in self._messages.values() if matches(pattern, each.subject)]

    def consumer(self, name):
        if name not in self.consumers:
            raise NotFoundError(code=404, err_code=10014)
        return self.consumers[name]


@dataclass(slots=True)
class Pull:
    puller: object
    wanted: int
    expires_at: float


@dataclass
class Consumer:
    name: str
    config: api.ConsumerConfig
    stream: Stream
    pending: list = field(default_factory=list)
    deliveries: dict = field(default_factory=dict)  # of each message that is not acknowledged
    _overdue: list = field(default_factory=list)
    _leases: dict = field(default_factory=dict)
    _pulls: list = field(default_factory=list)
    _serials: count = field(default_factory=lambda: count(1))

    def offer(self, message):
        config = self.config
        is_ours = matches(config.filter_subject or ">", message.subject)
        if is_ours and message.seq >= (config.opt_start_seq or 0):
            self.pending.append(message)
            self._serve()

    def waiting(self):
        now = self.stream.loop.now
        self._pulls = [
            pull
            for pull in self._pulls
            if pull.wanted and pull.expires_at > now and pull.puller.is_listening
        ]
        return self._pulls

    def pull(self, puller, wanted, expires_s):
        self.waiting().append(Pull(puller, wanted, self.stream.loop.now + expires_s))
        self._serve()

    def acknowledge(self, seq):
        """By number alone, so one that was meant for a lost stream can hit another message."""
        if self.deliveries.pop(seq, None):
            self._leases.pop(seq).cancel()
            self._overdue = [each for each in self._overdue if each.seq != seq]
            self.stream.remove(seq)

    def renew(self, seq):
        if seq in self.deliveries:
            self._lease(self.stream.next(">", seq))

    def end(self):
        for lease in self._leases.values():
            lease.cancel()

    def _lease(self, message):
        if earlier := self._leases.get(message.seq):
            earlier.cancel()
        lease = self.stream.loop.call_later(self.config.ack_wait, self._expire, message)
        self._leases[message.seq] = lease

    def _expire(self, message):
        if message not in self._overdue:
            self._overdue.append(message)
        self._serve()

    def _serve(self):
        while (line := self._overdue or self.pending) and (pulls := self.waiting()):
            message, pull = line.pop(0), pulls[0]
            pull.wanted -= 1
            times = self.deliveries.get(message.seq, 0) + 1
            if self.config.ack_policy != api.AckPolicy.NONE:
                self.deliveries[message.seq] = times
                self._lease(message)
            marks = (times, message.seq, next(self._serials), 0, len(self.pending))
            reply = ".".join(map(str, ("$JS.ACK", self.stream.config.name, self.name, *marks)))
            data = b"" if self.config.headers_only else message.data
            pull.puller.send(message.subject, reply, data, message.headers)
