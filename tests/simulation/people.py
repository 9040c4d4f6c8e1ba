"""What people do to an issue, and a small intake that tells the orchestrator of it."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from machinist_events import schema as ev
from machinist_events.bus import Bus
from machinist_events.faults import FaultError
from machinist_events.issue import Found, Issue, Revision
from machinist_github.closure import closure_of
from tests.core.table import policy
from tests.simulation.hub import BASE, REPOSITORY
from tests.simulation.session import Session

CANCEL = ev.Cancelled(actor="somebody")
_POLL_EVERY_S = 2
_WHIMS = ("cancel", "cancel", "push", "push", "assign", "close")


@dataclass
class Person:
    """One for each issue. They repeat a command until it is answered, whatever crashes."""

    world: object
    number: int
    wishes: list = field(default_factory=lambda: ["assign"])
    pushes: list = field(default_factory=list)
    is_done: bool = False
    _news: asyncio.Event = field(default_factory=asyncio.Event)

    def __post_init__(self):
        self.world.hub.labels[self.number] = ["bug"]
        self.issue = Issue(
            repository=REPOSITORY, number=self.number, url="u", clone_url="c", title="T", body="B"
        )
        self.ref = self.issue.ref

    async def meddle(self):
        """A whim follows a commit of the log, so that delays do not put them all at the start."""
        chaos, hub, branch = self.world.chaos, self.world.hub, self.issue.branch
        for _ in range(chaos.random.choice((0, 0, 1, 1, 2, 3)) if chaos.is_wild else 0):
            await self.world.record.after_commits(self.ref, chaos.random.randint(1, 16))
            await asyncio.sleep(chaos.random.uniform(0, 0.2))
            match whim := chaos.random.choice(_WHIMS):
                case "push" if branch in hub.branches:
                    self.pushes.append(hub.commit(hub.branches[branch]))
                    hub.push(self.pushes[-1], branch)
                # Nothing could keep a write that is under way from opening another.
                case "close" if hub.pulls_from(branch) and chaos.loop.now > hub.writes_end_at:
                    hub.pulls_from(branch)[0]["state"] = "closed"
                case "cancel":
                    self.wish(CANCEL, "assign")
                case "assign":
                    self.wish("assign")
                case _:
                    continue
            chaos.tally[f"person: {whim}"] += 1
            chaos.note("person", whim, self.ref)
        self.is_done = True

    def wish(self, *commands):
        self.wishes += commands
        self.nudge()

    def nudge(self):
        self._news.set()

    async def until_news(self):
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), _POLL_EVERY_S)
        self._news.clear()


@dataclass
class Intake:
    world: object
    bus: Bus
    session: Session

    async def serve(self):
        people = {person.ref: person for person in self.world.people}

        def hear(issue, activity):
            if activity.unchecked_sha:
                people[issue].nudge()

        async with self.bus.listening(hear), asyncio.TaskGroup() as tasks:
            for person in people.values():
                tasks.create_task(self._attend_to(person))

    async def _attend_to(self, person):
        while True:
            with suppress(FaultError):
                while person.wishes:
                    await self._command(person, person.wishes[0])
                    person.wishes.pop(0)
                await self._watch(person)
            await person.until_news()

    async def _command(self, person, command):
        if command != "assign":
            await self._tell(person, command)
            return
        story = await self.bus.desk.recall("intake", person.ref)
        if story is None or story.rest:
            await self._tell(person, await self._assignment(person.issue))

    async def _assignment(self, issue):
        tip = (await self.session.tips(issue.branch)).get(issue.branch)
        pulls = await self.session.repository(REPOSITORY).pulls_from(issue.branch)
        serial = next(self.world.serials)
        return ev.Assigned(
            run_id=f"run_{serial:04}",
            job=None if self.bus.only else f"job_{serial}",
            actor="somebody",
            issue=issue,
            base_branch="main",
            base_sha=BASE,
            policy=policy(push_starts_ci=issue.number == 2),
            found=Found(
                head=tip and Revision(tip, BASE), pull=pulls[0].for_the_log if pulls else None
            ),
        )

    async def _watch(self, person):
        story = await self.bus.desk.recall("intake", person.ref)
        if story is None or story.pull is None or story.pull.closed:
            return
        closed, pull = await closure_of(self.session.repository(REPOSITORY), story)
        if closed:
            await self._tell(person, closed)
        elif pull.head.sha != story.pushed_sha:
            head = Revision(pull.head.sha, BASE)
            await self._tell(person, ev.HeadMoved(head=head, previous_sha=story.pushed_sha))
        elif story.awaits_checks:
            checks = self.world.cast.checks(sha := story.revision.sha)
            await self._tell(person, ev.ChecksReported(sha=sha, checks=checks))

    async def _tell(self, person, event):
        await self.bus.desk.tell("intake", person.ref, event)
