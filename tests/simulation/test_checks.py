"""The checks can fail: each of them notices a fault that is planted in a copy of a real class."""

from copy import replace

from machinist_events.board import Shelf
from machinist_events.bus import Bus
from machinist_events.clock import now_ms
from machinist_events.log import Log
from machinist_events.seal import SealKey
from machinist_events.status import Status
from machinist_events.steps import Readied
from machinist_events.storage import STATUSES
from machinist_events.worker import Crew
from machinist_orchestrator.service import Orchestrator
from machinist_publisher.service import Publisher
from tests.core.table import gated
from tests.simulation import scripts
from tests.simulation.hub import REPOSITORY
from tests.simulation.scripts import script
from tests.simulation.world import Product, simulate


def first_breach(cues=None, **planted):
    for seed in range(40):
        played = None if cues is None else script(*cues)
        if breaches := simulate(seed, product=Product(**planted), script=played).breaches:
            return breaches[0]
    return "none"


def bus_with(**parts):
    class Planted(Bus):
        @classmethod
        def over(cls, client, only, storage):
            made = {name: make(client) for name, make in parts.items()}
            return replace(Bus.over(client, only, storage), **made)

    return Planted


def test_a_sweep_that_queues_nothing_loses_a_job():
    class Forgetful(Orchestrator):
        async def _dispatch(self, file, steps, *, is_new=True):
            await super()._dispatch(file, steps if is_new else ())

    assert "the job is lost" in first_breach(orchestrator=Forgetful)


def test_a_gate_that_runs_nothing_gives_a_wrong_ready():
    class Lazy(Crew):
        async def _attempt(self, ticket, order):
            async def wave_through(_):
                return gated()

            crew = replace(self, perform=wave_through) if self.worker == "gate" else self
            return await Crew._attempt(crew, ticket, order)

    assert "ready at an unverified commit" in first_breach((), crew=Lazy)


def test_a_publisher_that_does_not_look_at_the_head_gives_a_wrong_ready():
    class Blind(Publisher):
        async def perform(self, order):
            if order.step.kind != "ready":
                return await super().perform(order)
            repository = self._github.repository(REPOSITORY)
            await repository.set_draft(await repository.pull(order.story.pull.number), False)
            return Readied()

    cue = (r"step.requested\(\d+-ready", scripts.push_to_the_branch)
    assert "ready at an unverified commit" in first_breach([cue], publisher=Blind)


def test_a_publisher_that_opens_without_looking_makes_a_second_pull_request():
    class Eager(Publisher):
        async def perform(self, order):
            if order.step.kind == "open":
                await self._github.repository(REPOSITORY).open_pull(
                    head=order.story.issue.branch, base="main", title="T", body="", draft=True
                )
            return await super().perform(order)

    assert "second pull request" in first_breach(scripts.CLOSED_UNHEARD, publisher=Eager)


def test_a_publisher_that_pushes_under_another_name_makes_a_second_branch():
    class Sprawling(Publisher):
        async def perform(self, order):
            await self._mirrors.push(order.story.revision.sha, order.step.id)
            return await super().perform(order)

    assert "second branch" in first_breach((), publisher=Sprawling)


def test_a_publisher_that_comments_on_each_milestone_leaves_many_comments():
    class Talkative(Publisher):
        async def catch_up(self, issue):
            await super().catch_up(issue)
            await self._github.repository(REPOSITORY).add_comment(issue.number, str(now_ms()))

    assert "not one state comment" in first_breach((), publisher=Talkative)


def test_a_board_that_drops_a_write_differs_from_the_log():
    """The publisher is then ahead of the board, and must not write the same again meanwhile."""

    class Leaky(Shelf):
        async def replace(self, issue, value, revision):
            return revision if value.resting else await super().replace(issue, value, revision)

    leaky = bus_with(statuses=lambda client: Leaky(client, STATUSES, Status))
    assert "the board differs" in first_breach((), bus=leaky)


def test_a_log_that_is_sealed_with_a_false_signature_does_not_verify():
    class Forger(SealKey):
        def sign(self, line):
            return SealKey.generate().sign(line)

    class Forged(Log):
        async def append(self, issue, after, events, at_ms, key):
            return await super().append(issue, after, events, at_ms, Forger(key.private))

    def forged(client):
        log = Bus.over(client, None, None).log
        log.__class__ = Forged
        return log

    assert "does not verify" in first_breach((), bus=bus_with(log=forged))
