"""One process's way to GitHub and git. It stands in for the transport, and for the mirror."""

import asyncio
from collections import Counter
from contextlib import nullcontext
from contextvars import ContextVar

import msgspec

from machinist_events.faults import FaultError
from machinist_events.issue import Revision
from machinist_github.client import Repository
from tests.simulation.chaos import IDLE
from tests.simulation.hub import BASE, LOGIN

_SEEN = ContextVar("the branches when this task last read anything", default=frozendict())
_REPEATS_MAX = 20
_LATE_S_MAX = 10  # GitHub ends a request that has taken this long


class Session:
    def __init__(self, hub, process, before_ready):
        self._hub, self._process, self._chaos = hub, process, process.chaos
        self._before_ready = before_ready
        self._writes = Counter()
        self.objects = self

    # As `GitHub`.

    def repository(self, name):
        return Repository(self, name)

    async def login(self):
        return LOGIN

    # As `Transport`.

    async def get(self, path, kind):
        return msgspec.convert(await self._read(self._hub.answer, "GET", path, None), kind)

    pages = get

    async def write(self, method, path, body, kind):
        sent = msgspec.json.encode(body, enc_hook=str)
        self._writes[path, sent] += 1
        self._chaos.expect(self._writes[path, sent] <= _REPEATS_MAX, "one write goes on and on")
        body = msgspec.json.decode(sent)
        return msgspec.convert(await self._write(self._hub.answer, method, path, body), kind)

    async def graphql(self, document, id):
        pull, draft = self._hub.pulls[int(id)], "convertPullRequestToDraft" in document
        self._process.before_effect()
        if not draft:
            self._before_ready(_SEEN.get().get(pull["head"]))
        await self._write(pull.update, {"draft": draft})

    def turn(self):
        return nullcontext()

    # As `Mirrors`, and as the one `Mirror` with its `Objects`.

    async def for_story(self, story, blobs):
        return self

    async def tips(self, *branches):
        tips = await self._read(self._hub.branches.copy)
        return {name: tips[name] for name in branches if name in tips}

    async def head_of(self, story):
        tips = await self.tips(branch := story.issue.branch)
        return (Revision(tips[branch], BASE), BASE) if tips else None

    async def commits_of(self, head):
        return set(self._hub.history(head.sha)) - {BASE}

    async def push(self, sha, branch):
        await self._write(self._hub.push, sha, branch)

    async def conflicts(self, head, base_tip):
        return False

    async def _read(self, look, *args):
        """The real transport tries a read five times, so few fail."""
        self._process.before_effect(IDLE)
        if self._chaos.strikes("GitHub failed", IDLE):
            raise _outage()
        seen = look(*args)
        _SEEN.set(self._hub.branches.copy())
        self._chaos.note(self._process.name, "github", look.__name__, *args)
        await asyncio.sleep(self._latency_s())
        return seen

    async def _write(self, change, *args):
        chaos, outcome = self._chaos, []

        def land():
            chaos.note("github", "lands", change.__name__, *args)
            try:
                outcome.append(change(*args))
            except FaultError as error:
                outcome.append(error)

        self._process.before_effect(4)
        chaos.note(self._process.name, "github", change.__name__, *args)
        if chaos.strikes("GitHub failed"):
            raise _outage()
        if chaos.strikes("GitHub write landed late"):
            self._land_after(chaos.lasts(chaos.random.uniform(0, _LATE_S_MAX)), land)
            raise _outage()
        is_unheard = chaos.strikes("GitHub write's answer lost")
        self._land_after(after_s := self._latency_s(), land)
        self._process.may_crash(2)
        await asyncio.sleep(after_s + self._latency_s())
        if is_unheard:
            raise _outage()
        if isinstance(outcome[0], FaultError):
            raise outcome[0]
        return outcome[0]

    def _land_after(self, delay_s, land):
        landing = self._chaos.loop.call_later(delay_s, land)
        self._hub.writes_end_at = max(self._hub.writes_end_at, landing.when())

    def _latency_s(self):
        return self._chaos.random.uniform(0.005, 0.05)


def _outage():
    return FaultError("GitHub answered with 502", "Wait until GitHub is back.", kind="transient")
