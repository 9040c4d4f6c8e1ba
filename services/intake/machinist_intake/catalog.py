"""Every issue's status, kept in order in memory. A request pays for its page, not for the rest."""

import asyncio
from bisect import bisect_left, insort
from collections.abc import Set
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Self

import msgspec

from machinist_events.board import Shelf
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_intake.search import Search
from machinist_intake.totals import Totals

GROUPS = frozendict(
    {
        "needs-a-person": ("needs-human", "blocked"),
        "ready-for-review": ("ready-for-review",),
        "under-way": ("planning", "building", "verifying"),
        "queued": ("queued",),
        "closed": ("closed",),
    }
)
QUERY_CHARS_MAX = 200
_GROUP_OF = {state: group for group, states in GROUPS.items() for state in states}
_PLACE_OF = {state: list(GROUPS).index(group) for state, group in _GROUP_OF.items()}
_RANK = attrgetter("rank")
_NOTES_PER_TURN = 200  # then the rest of the server gets one
_FEW = 300  # so many matches are sorted sooner than they are picked out of a list


def state_of(status: Status) -> str:
    """Its label, unless it rests with its issue or pull request closed: that waits for nobody."""
    has_closed_pull = status.pull_request and not status.pull_request_open
    if status.cause == "closed" or (has_closed_pull and status.cause):  # a damaged log has no cause
        return "closed"
    return status.label.removeprefix("machinist:")


@dataclass(frozen=True, eq=False, slots=True)
class Entry:
    issue: IssueRef
    status: Status
    state: str
    rank: tuple[int, int, str]  # by group, then the newest first
    json: msgspec.Raw

    @classmethod
    def of(cls, issue: IssueRef, status: Status) -> Self:
        state = state_of(status)
        rank = (_PLACE_OF[state], -status.since_ms, issue.key)
        return cls(issue, status, state, rank, msgspec.Raw(msgspec.json.encode(status)))

    @property
    def jobs(self) -> set[str]:
        return {job for job in (self.status.job, *self.status.earlier_jobs) if job}

    @property
    def text(self) -> str:
        return f"{self.status.name} {self.status.title}"


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    total: int
    next: int | None


@dataclass
class _Listing:
    ranked: list[Entry] = field(default_factory=list)
    members: set[Entry] = field(default_factory=set)

    def add(self, entry: Entry) -> None:
        insort(self.ranked, entry, key=_RANK)
        self.members.add(entry)

    def remove(self, entry: Entry) -> None:
        del self.ranked[bisect_left(self.ranked, entry.rank, key=_RANK)]
        self.members.remove(entry)

    def page(self, offset: int, limit: int, among: Set[Entry] | None) -> Page:
        end = offset + limit
        if among is None:
            entries, total = self.ranked[offset:end], len(self.ranked)
        elif (total := len(found := self.members & among)) <= _FEW:
            entries = sorted(found, key=_RANK)[offset:end]
        else:
            entries = list(islice(filter(found.__contains__, self.ranked), offset, end))
        return Page(entries, total, end if end < total else None)


class Catalog:
    def __init__(self, statuses: Shelf[Status]) -> None:
        self.totals = Totals()
        self.version = 0
        self._statuses = statuses
        self._reading = asyncio.Lock()
        self._entries: dict[IssueRef, Entry] = {}
        self._jobs: dict[str, Entry] = {}
        self._listings = {name: _Listing() for name in ("", *GROUPS, *_GROUP_OF)}
        self._search = Search[Entry]()

    async def current(self) -> Self:
        async with self._reading:
            changes, version = await self._statuses.news(self.version)
            for count, (issue, status) in enumerate(changes.items(), 1):
                self.note(issue, status)
                if count % _NOTES_PER_TURN == 0:
                    await asyncio.sleep(0)
            self.version = version
        return self

    def note(self, issue: IssueRef, status: Status | None) -> None:
        if old := self._entries.pop(issue, None):
            for listing in self._listings_of(old):
                listing.remove(old)
            for job in old.jobs:
                self._jobs.pop(job, None)
            self._search.remove(old, old.text)
            self.totals.count(old.status, -1)
        if status:
            new = self._entries[issue] = Entry.of(issue, status)
            for listing in self._listings_of(new):
                listing.add(new)
            self._jobs |= dict.fromkeys(new.jobs, new)
            self._search.add(new, new.text)
            self.totals.count(status, 1)

    def of_job(self, job: str) -> Entry:
        if entry := self._jobs.get(job.lower()):
            return entry
        raise NoRecordError(job)

    def count(self, state: str = "") -> int:
        return len(self._listing(state).ranked)

    def matching(self, query: str) -> Set[Entry] | None:
        """None stands for every issue."""
        if len(query := query.strip()) > QUERY_CHARS_MAX:
            raise FaultError(f"The search is over {QUERY_CHARS_MAX} characters", "Shorten it.")
        if entry := self._jobs.get(query.lower()):
            return {entry}
        found = self._search.find(query) if query else None
        return None if found is None or len(found) == len(self._entries) else found

    def page(self, state: str, among: Set[Entry] | None, offset: int, limit: int) -> Page:
        return self._listing(state).page(min(offset, len(self._entries)), limit, among)

    def _listing(self, state: str) -> _Listing:
        if (name := state.strip().lower().removeprefix("machinist:")) not in self._listings:
            known = ", ".join(filter(None, self._listings))
            raise FaultError(f"There is no state {state[:40]!r}", f"Use one of {known}.")
        return self._listings[name]

    def _listings_of(self, entry: Entry) -> list[_Listing]:
        return [self._listings[name] for name in {"", entry.state, _GROUP_OF[entry.state]}]
