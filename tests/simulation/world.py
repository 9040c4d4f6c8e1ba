"""One run: the real services as servers or as one `machinist run`, until all is at rest."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from itertools import count

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from machinist_events.bus import Bus
from machinist_events.clock import WALL_CLOCK_NS
from machinist_events.faults import FaultError
from machinist_events.leadership import lead
from machinist_events.outages import OUTAGES
from machinist_events.seal import SealKey
from machinist_events.storage import Storage
from machinist_events.worker import Crew
from machinist_orchestrator.service import Orchestrator
from machinist_publisher.service import Publisher
from tests.simulation.broker import Broker
from tests.simulation.cast import Cast
from tests.simulation.chaos import Chaos, Process
from tests.simulation.client import Client
from tests.simulation.hub import Hub
from tests.simulation.loop import VirtualLoop
from tests.simulation.people import Intake, Person
from tests.simulation.record import Record
from tests.simulation.session import Session

KEY = SealKey(Ed25519PrivateKey.from_private_bytes(bytes(32)))
_EPOCH_S = 1_800_000_000
_STORM_S = 120
_PATIENCE_S = 150  # after the last fault
_TICK_S = 0.5


@dataclass(frozen=True)
class Product:
    """The classes under test, so that a test can put faulty ones in their place."""

    bus: type = Bus
    orchestrator: type = Orchestrator
    crew: type = Crew
    publisher: type = Publisher


@dataclass(frozen=True)
class Outcome:
    breaches: list[str]
    tally: Counter


def simulate(seed, *, product=Product(), trace=None, script=None):
    """A script takes the place of chance faults and whims. It is shown each line of the trace."""
    loop = VirtualLoop()
    chaos = Chaos(seed, loop, is_wild=script is None)
    world = World(chaos, product)
    chaos.trace = partial(script, world) if script else trace
    root = logging.getLogger()
    handlers, root.handlers = root.handlers, [_Listener(chaos)]
    try:
        context = copy_context()
        context.run(WALL_CLOCK_NS.set, lambda: _EPOCH_S * 10**9 + round(loop.now * 1e9))
        context.run(loop.run_until_complete, world.play())
    finally:
        root.handlers = handlers
    return Outcome([*chaos.breaches, *loop.complaints], chaos.tally)


class _Listener(logging.Handler):
    """The services survive errors that nobody foresaw, so those show only in what they log."""

    def __init__(self, chaos):
        super().__init__()
        self._chaos = chaos

    def emit(self, record):
        error = record.exc_info[1] if record.exc_info else None
        self._chaos.note("warning", message := record.getMessage(), repr(error))
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        is_foreseen = error is None or isinstance(error, (FaultError, *OUTAGES))
        is_foreseen &= "Unexpected" not in message
        self._chaos.expect(is_foreseen, f"an unforeseen error: {error!r}, {message}")


class World:
    def __init__(self, chaos, product):
        self.chaos, self._product, random = chaos, product, chaos.random
        self.hub = Hub()
        self.cast = Cast(chaos, self.hub)
        self.record = Record(chaos, self.hub, self.cast)
        self.broker = Broker(chaos, self.record.appended)
        self.serials = count(1)
        is_one_run = random.random() < 0.3
        issues = 1 if is_one_run else random.choice((1, 1, 1, 2))
        self.people = [Person(self, number + 1) for number in range(issues)]
        self._only = self.people[0].ref if is_one_run else None
        self._slots = random.randint(1, issues)
        self._processes = {}

    async def play(self):
        chaos, random = self.chaos, self.chaos.random
        programs = {"run": self._run}
        if not self._only:
            programs = {"intake": self._intake}
            for each in (self._orchestrator, self._publisher, self._runner, self._gate):
                name = each.__name__.strip("_")
                programs |= {f"{name}-{n}": each for n in range(random.choice((1, 1, 2)))}
        chaos.tally["as one run" if self._only else "as servers"] += 1
        tasks = [asyncio.create_task(self._keep_up(*each)) for each in programs.items()]
        tasks += [asyncio.create_task(person.meddle()) for person in self.people]
        await self._until_settled()
        self.record.audit(self.people)
        chaos.tally["seconds"] += round(chaos.loop.now)
        chaos.tally.update(
            f"rest: {run.rest.cause}" for run in self.record.runs.values() if run.rest
        )
        for process in self._processes.values():
            process.kill()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def _until_settled(self):
        chaos, calm_ticks = self.chaos, 0
        while calm_ticks < 2 and not chaos.breaches:
            await asyncio.sleep(_TICK_S)
            now, wanting = chaos.loop.now, self._wanting()
            if not wanting or now > _STORM_S:
                chaos.faults_left = 0
            calm_ticks = 0 if wanting or now < chaos.last_fault_at else calm_ticks + 1
            if wanting and now > chaos.last_fault_at + _PATIENCE_S:
                chaos.expect(False, wanting)

    def _wanting(self):
        """Somebody assigns again whatever the faults have blocked, so no job may end that way."""
        for person in self.people:
            rest = self.record.rest_of(person.ref)
            if rest and rest.outcome == "blocked" and not person.wishes:
                person.wish("assign")
            if unsettled := next(self.record.unsettled(person, self.broker), None):
                return unsettled
            if person.wishes or not person.is_done:
                return "the job is lost: a command has no end"
        return None

    async def _keep_up(self, name, program):
        while True:
            process = self._processes[name] = Process(self.chaos, name)
            process.task = asyncio.create_task(self._live(process, program))
            await asyncio.wait([process.task])
            if self._only:  # a new `run` knows nothing of the writes that the last left under way
                await asyncio.sleep(self.hub.writes_end_at - self.chaos.loop.now)
            await asyncio.sleep(self.chaos.lateness_s() / 3)

    async def _live(self, process, program):
        client = Client(self.broker, process)
        storage = Storage() if program in (self._run, self._orchestrator) else None
        try:
            while True:
                with suppress(*OUTAGES):
                    await (storage.provide(client) if storage else Storage().wait(client))
                    bus = self._product.bus.over(client, self._only, storage)
                    if self._only:
                        await bus.queue.clear()
                        await bus.receipts.forget(self._only)
                    break
            await program(bus, Session(self.hub, process, self.record.before_ready))
        except Exception as error:
            self.chaos.expect(process.is_dead, f"a service fell over: {process.name}, {error!r}")

    async def _run(self, bus, session):
        parts = (self._orchestrator, self._intake, self._runner, self._gate, self._publish)
        await _together(*(partial(part, bus, session) for part in parts))

    async def _orchestrator(self, bus, _):
        await self._product.orchestrator(bus, KEY, self._slots).serve()

    async def _intake(self, bus, session):
        await Intake(self, bus, session).serve()

    async def _runner(self, bus, _):
        await self._product.crew(bus, "agent-runner", self.cast.perform, str, 2).serve()

    async def _gate(self, bus, _):
        await self._product.crew(bus, "gate", self.cast.perform, str, 1).serve()

    async def _publisher(self, bus, session):
        await lead(bus, "publishing", partial(self._publish, bus, session))

    async def _publish(self, bus, session):
        publisher = self._product.publisher(bus, session, session)
        slots = 1 if self._only else 2
        crew = self._product.crew(bus, "publisher", publisher.perform, str, slots)
        await _together(crew.serve, publisher.keep_showing)


async def _together(*services):
    async with asyncio.TaskGroup() as tasks:
        for service in services:
            tasks.create_task(service())
