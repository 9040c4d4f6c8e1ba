"""Intake on a server. A webhook or a poll is only a reason to look: GitHub is always read again."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from functools import partial

from machinist_config.settings import Trigger
from machinist_events.issue import IssueRef
from machinist_events.leadership import lead
from machinist_github.transport import paced_by
from machinist_intake import remarks
from machinist_intake.admission import Request
from machinist_intake.approval import Approved, RefusedError
from machinist_intake.budget import Budget
from machinist_intake.reception import Reception, new_job
from machinist_intake.watch import Watch, tolerating

type _Errand = tuple[IssueRef, Trigger | None]  # to examine a label, or else to follow up

_CLERKS = 4
_ERRANDS_MAX = 10_000
_WATCH_EVERY_S_MAX = 10
_LOOK_AGAIN_AFTER_S = 60
_LIST_OWNERS_EVERY_S = 60
_logger = logging.getLogger(__name__)


class Intake:
    def __init__(self, reception: Reception, watch: Watch) -> None:
        self.reception = reception
        self.bus, self.github = reception.bus, reception.admission.github
        self.settings = reception.admission.settings
        self.triggers = tuple(self.settings.triggers.github.values())
        self._watch = watch
        self._errands: asyncio.Queue[_Errand] = asyncio.Queue(_ERRANDS_MAX)
        self._pending: set[_Errand] = set()
        self._examined: dict[_Errand, tuple[str, float]] = {}
        self._covered: tuple[float, list[str]] = (0, [])

    def covers(self, repository: str) -> bool:
        patterns = self.settings.github.repositories.values()
        return any(fnmatchcase(repository.casefold(), each.casefold()) for each in patterns)

    def look_at(self, issue: IssueRef, trigger: Trigger | None = None) -> None:
        if (errand := (issue, trigger)) not in self._pending and not self._errands.full():
            self._pending.add(errand)
            self._errands.put_nowait(errand)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(lead(self.bus, "polling", self._poll))
            for _ in range(_CLERKS):
                tasks.create_task(self._run_errands())

    async def _poll(self) -> None:
        every_s = min([_WATCH_EVERY_S_MAX, *(trigger.every for trigger in self.triggers)])
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.hasten())
            with paced_by(Budget().take):
                tasks.create_task(self._watch.keep_polling(every_s))
                tasks.create_task(_repeat(self._poll_resting, every_s))
                for trigger in self.triggers:
                    tasks.create_task(_repeat(partial(self._poll_labels, trigger), trigger.every))

    async def _poll_labels(self, trigger: Trigger) -> None:
        async def poll(name: str) -> None:
            issues = await self.github.repository(name).issues_labelled(trigger.label)
            for shown in sorted(issues, key=lambda each: each.number):
                errand = (IssueRef(name, shown.number), trigger)
                if self._examined.get(errand, ("never", 0))[0] != shown.updated_at:
                    self._examined[errand] = (shown.updated_at, time.monotonic())
                    self.look_at(*errand)

        since = time.monotonic() - _LOOK_AGAIN_AFTER_S
        self._examined = {key: seen for key, seen in self._examined.items() if seen[1] > since}
        for name in await self._repositories():
            await tolerating(name, poll(name))

    async def _repositories(self) -> list[str]:
        listed_at, names = self._covered
        if not names or time.monotonic() - listed_at > _LIST_OWNERS_EVERY_S:
            names = []

            async def add_all_of(owner: str) -> None:
                names.extend(await self.github.repositories_of(owner))

            for pattern in self.settings.github.repositories.values():
                owner, _, name = pattern.partition("/")
                if name == "*":
                    await tolerating(pattern, add_all_of(owner))
                else:
                    names.append(pattern)
            self._covered = (time.monotonic(), names := sorted({name.lower() for name in names}))
        return names

    async def _poll_resting(self) -> None:
        for issue, status in (await self.bus.issues()).items():
            if status.resting and status.pull_request_open:
                await tolerating(issue, self._follow_up(issue))

    async def _run_errands(self) -> None:
        while True:
            issue, trigger = errand = await self._errands.get()
            self._pending.discard(errand)
            work = self._examine(issue, trigger) if trigger else self._follow_up(issue)
            if not await tolerating(issue, work):
                self._examined.pop(errand, None)

    async def _examine(self, issue: IssueRef, trigger: Trigger) -> None:
        try:
            if not await self.reception.admit(Request(issue, trigger=trigger, job=new_job())):
                self._examined.pop((issue, trigger), None)  # the timeline can lag behind the label
        except RefusedError as refusal:
            _logger.warning("%s was refused: %s", issue, refusal)

    async def _follow_up(self, issue: IssueRef) -> None:
        """A writer who requests changes assigns the issue again, as it was approved."""
        story = await self._watch.poll(issue)
        if not (story and story.rest and story.pull) or story.rest.cause in ("cancelled", "closed"):
            return
        repository = self.github.repository(issue.repository)
        heard = {remark.id for remark in story.remarks}
        asked = remarks.in_reviews(await repository.reviews(story.pull.number), "CHANGES_REQUESTED")
        if news := await remarks.by_writers(
            repository, [s for s in asked if s.remark.id not in heard]
        ):
            approved = Approved(news[-1].author, story.issue.title, story.issue.body)
            request = Request(issue, job=story.job)
            await self.reception.admit(request, approved=approved)


async def _repeat(poll: Callable[[], Awaitable[None]], every_s: float) -> None:
    while True:
        started = time.monotonic()
        await tolerating("polling", poll())
        await asyncio.sleep(every_s - (time.monotonic() - started))
