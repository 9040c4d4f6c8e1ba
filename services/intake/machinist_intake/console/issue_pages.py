"""One issue's pages. Each shows it as of one event: the latest, unless `at` names another."""

import asyncio
import re
from dataclasses import dataclass
from typing import Self

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from machinist_events import schema as ev
from machinist_events.blobs import Blobs, digests_in
from machinist_events.clock import now_ms
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.status import Status
from machinist_events.steps import Change
from machinist_git.mirror import Mirrors
from machinist_intake.console import diff
from machinist_intake.console.asking import NOWHERE, count_in, issue_in
from machinist_intake.console.histories import Histories
from machinist_intake.console.moment import Moment
from machinist_intake.console.rendering import page
from machinist_intake.console.waterfall import Bar, Spells, charts_of
from machinist_intake.jobs import DIGEST, Jobs
from machinist_screening.text import cut

_RECALL_S = 10
_EVENTS_PER_PAGE = 500
_TEXT_BYTES_MAX = 200_000


@dataclass(frozen=True)
class Excerpt:
    text: str = ""
    whole_bytes: int = 0
    is_cut: bool = False
    fault: str | None = None  # why it cannot be read

    @classmethod
    def of(cls, data: bytes) -> Self:
        text = data.decode(errors="replace")
        shown = cut(text, _TEXT_BYTES_MAX, keep="ends")
        return cls(shown, len(data), is_cut=shown != text)


@dataclass(frozen=True)
class IssuePages:
    jobs: Jobs
    histories: Histories
    blobs: Blobs
    mirrors: Mirrors

    async def overview(self, request: Request) -> Response:
        moment = await self._moment(request)
        at_ms = moment.events[moment.at - 1].at_ms if moment.pinned else now_ms()
        spells = Spells.around(moment.at, charts_of(moment.events, now_ms()))
        return await _drawn(request, "issue", moment=moment, spells=spells, at_ms=at_ms)

    async def events(self, request: Request) -> Response:
        moment = await self._moment(request)
        wanted = min(count_in(request, "event") or moment.at, len(moment.events))
        start = (wanted - 1) // _EVENTS_PER_PAGE * _EVENTS_PER_PAGE
        events = moment.events[start : start + _EVENTS_PER_PAGE]
        return await _drawn(request, "events", moment=moment, events=events)

    async def changes(self, request: Request) -> Response:
        moment, fault = await self._moment(request), None
        try:
            files, more = await diff.first_files(moment.story, self.mirrors, self.blobs)
        except FaultError as error:
            files, more, fault = [], 0, str(error)
        return await _drawn(request, "diff", moment=moment, files=files, more=more, fault=fault)

    async def step(self, request: Request) -> Response:
        moment = await self._moment(request)
        rows = (row for chart in charts_of(moment.events, 0) for row in chart.rows)
        for bar in (row for row in rows if isinstance(row, Bar)):
            if (report := bar.report) and str(report.seq) == request.path_params["seq"]:
                facts = {"bar": bar, "report": report, "texts": await self._excerpts(report)}
                return await _drawn(request, "step", moment=moment, **facts)
        raise HTTPException(404, NOWHERE)

    async def patch_file(self, request: Request) -> Response:
        moment = await self._moment(request)
        patch = await diff.patch_of(moment.story, self.mirrors, self.blobs)
        return _download(patch, f"issue-{moment.issue.number}.diff")

    async def log_file(self, request: Request) -> Response:
        stored = await self.jobs.export(issue := issue_in(request))
        return _download(stored, f"issue-{issue.number}.jsonl")

    async def blob_file(self, request: Request) -> Response:
        if not re.fullmatch(DIGEST, digest := request.path_params["digest"]):
            raise HTTPException(404, NOWHERE)
        return _download(await self.jobs.blob(digest), f"{digest[:12]}.txt")

    async def _moment(self, request: Request) -> Moment:
        issue, asked = issue_in(request), count_in(request, "at")
        events = await self.histories.events(issue)
        if not (first := next((e.seq for e in events if isinstance(e, ev.Assigned)), None)):
            raise NoRecordError(issue)
        at = max(first, min(asked or len(events), len(events)))
        try:
            story = await asyncio.wait_for(self.jobs.story(issue, at), _RECALL_S)
        except TimeoutError:
            detail = "The orchestrator does not answer. Start it, then load this page again."
            raise HTTPException(503, detail) from None
        pinned = at if at < len(events) else None
        return Moment(issue, events, first, at, pinned, story, Status.of(story))

    async def _excerpts(self, report: ev.StepSucceeded | ev.StepFailed) -> dict[str, Excerpt]:
        """Of each blob that the report names, but for a git bundle."""
        result = report.result if isinstance(report, ev.StepSucceeded) else None
        bundle = result.head.bundle if isinstance(result, Change) and result.head else None
        return {each: await self._excerpt(each) for each in digests_in([report]) if each != bundle}

    async def _excerpt(self, digest: str) -> Excerpt:
        try:
            data = await self.blobs.get(digest)
        except FaultError as error:  # it has expired or is damaged; the rest of the page holds
            return Excerpt(fault=str(error))
        return await asyncio.to_thread(Excerpt.of, data)


async def _drawn(request: Request, name: str, **facts: object) -> Response:
    """In a thread, because a long page would hold up every service of this process."""
    return await asyncio.to_thread(page, request, name, **facts)


def _download(data: bytes, name: str) -> Response:
    saved_as = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(data, headers=saved_as, media_type="text/plain")
