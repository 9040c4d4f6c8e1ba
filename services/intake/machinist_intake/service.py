"""Intake on a server. A webhook or a poll is only a reason to look: GitHub is always read again."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import partial

from machinist_config.settings import Trigger
from machinist_events.issue import IssueRef
from machinist_events.leadership import lead
from machinist_events.status import Status
from machinist_github.transport import paced_by
from machinist_intake import remarks
from machinist_intake.admission import Request, priority_of
from machinist_intake.approval import Approved, RefusedError
from machinist_intake.budget import Budget
from machinist_intake.reception import Reception, new_job
from machinist_intake.rota import Turns, rota, tolerating
from machinist_intake.watch import Watch

type _Errand = tuple[IssueRef, Trigger | None]  # to examine a label, or else to follow up

_AT_ONCE = 4
_ERRANDS_MAX = 10_000
_WATCH_EVERY_S_MAX = 10
_LIST_OWNERS_EVERY_S = 30
_logger = logging.getLogger(__name__)


class Intake:
    def __init__(self, reception: Reception, watch: Watch) -> None:
        self.reception = reception
        self.bus, self.github = reception.bus, reception.admission.github
        self.settings = reception.admission.settings
        self.triggers = tuple(self.settings.triggers.github.values())
        self._watch = watch
        self._patterns = {each.casefold() for each in self.settings.github.repositories.values()}
        self._owned: dict[str, list[str]] = {}
        self._errands: asyncio.Queue[_Errand] = asyncio.Queue(_ERRANDS_MAX)
        self._pending: set[_Errand] = set()
        self._open: dict[IssueRef, Status] = {}
        self._cursor = 0

    def covers(self, repository: str) -> bool:
        return any(fnmatchcase(repository.casefold(), each) for each in self._patterns)

    async def open_jobs(self) -> Mapping[IssueRef, Status]:
        """Those that GitHub may have news for. The others, however many, cost this nothing."""
        changes, self._cursor = await self.bus.news(self._cursor)
        for issue, status in changes.items():
            if status and (status.pull_request_open or not status.resting):
                self._open[issue] = status
            else:
                self._open.pop(issue, None)
        return self._open

    def look_at(self, issue: IssueRef, trigger: Trigger | None = None) -> None:
        if (errand := (issue, trigger)) not in self._pending and not self._errands.full():
            self._pending.add(errand)
            self._errands.put_nowait(errand)

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(lead(self.bus, "polling", self._poll))
            for _ in range(_AT_ONCE):
                tasks.create_task(self._run_errands())

    async def _run_errands(self) -> None:
        while True:
            issue, trigger = errand = await self._errands.get()
            self._pending.discard(errand)
            work = self._examine(issue, trigger) if trigger else self._follow_up(issue)
            await tolerating(issue, work)

    async def _poll(self) -> None:
        every_s = min([_WATCH_EVERY_S_MAX, *(trigger.every for trigger in self.triggers)])
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch.serve(every_s))  # bounded by the number of slots
            with paced_by(Budget().take):
                tasks.create_task(
                    rota(self._waiting, self._follow_up, every_s, _AT_ONCE, newcomers_wait=True)
                )
                tasks.create_task(rota(self._owners, self._list, _LIST_OWNERS_EVERY_S, 1))
                for trigger in self.triggers:
                    turns = defaultdict[str, Turns[tuple[int, str]]](partial(Turns, trigger.every))
                    poll = partial(self._poll_labels, trigger, turns)
                    tasks.create_task(rota(self._repositories, poll, trigger.every, _AT_ONCE))

    async def _owners(self) -> list[str]:
        owners = [each.removesuffix("/*") for each in self._patterns if each.endswith("/*")]
        return owners if self.triggers else []

    async def _list(self, owner: str) -> bool:
        self._owned[owner] = [name.lower() for name in await self.github.repositories_of(owner)]
        return True

    async def _repositories(self) -> set[str]:
        return {each for each in self._patterns if "*" not in each}.union(*self._owned.values())

    async def _poll_labels(
        self, trigger: Trigger, turns: dict[str, Turns[tuple[int, str]]], name: str
    ) -> bool:
        """An issue that keeps the label and does not change is examined ever more rarely."""
        issues = await self.github.repository(name).issues_labelled(trigger.label)
        issues.sort(key=lambda each: (priority_of(each), each.number))
        versions = [(each.number, each.updated_at) for each in issues]
        turns[name].keep_only(versions)
        with paced_by(None):
            for number, _ in filter(turns[name].take, versions):
                issue = IssueRef(name, number)
                await tolerating(issue, self._examine(issue, trigger))
        return True

    async def _examine(self, issue: IssueRef, trigger: Trigger) -> None:
        try:
            await self.reception.admit(Request(issue, trigger=trigger, job=new_job()))
        except RefusedError as refusal:
            _logger.warning("%s was refused: %s", issue, refusal)

    async def _waiting(self) -> list[IssueRef]:
        """The issues that wait for a slot, or for a person with their pull request open."""
        return [issue for issue, each in (await self.open_jobs()).items() if not each.is_under_way]

    async def _follow_up(self, issue: IssueRef) -> bool:
        """Whether the issue is still open. A writer who requests changes assigns it again."""
        story, is_open = await self._watch.poll(issue)
        if not (is_open and story and story.rest and story.pull):
            return is_open
        if story.rest.cause in ("cancelled", "closed"):
            return False
        repository = self.github.repository(issue.repository)
        asked = remarks.in_reviews(await repository.reviews(story.pull.number), "CHANGES_REQUESTED")
        if news := await remarks.by_writers(repository, remarks.unheard(asked, story.remarks)):
            as_approved = Approved(news[-1].author, story.issue.title, story.issue.body)
            with paced_by(None):
                await self.reception.admit(Request(issue, job=story.job), approved=as_approved)
        return True
