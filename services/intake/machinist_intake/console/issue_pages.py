"""One issue's pages. Each shows it as of one event: the latest, unless `at` names another."""

import asyncio
import re
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from machinist_events import schema as ev
from machinist_events.blobs import MissingBlobError
from machinist_events.bus import Bus
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_events.steps import Tested
from machinist_events.story import Story
from machinist_events.timeline import headline
from machinist_events.usage import Tokens
from machinist_git.mirror import Mirrors
from machinist_intake.catalog import state_of
from machinist_intake.console import diff
from machinist_intake.console.asking import NOWHERE, count_in, issue_in
from machinist_intake.console.rendering import now_ms, page
from machinist_intake.console.waterfall import Bar, charts_of
from machinist_intake.jobs import DIGEST
from machinist_screening.text import cut

_RECALL_S = 10
_TEXT_BYTES_MAX = 200_000


@dataclass(frozen=True)
class Moment:
    issue: IssueRef
    events: list[ev.Event]  # all of them, also those after `at`
    first: int  # the first assignment; refusals may come before it
    at: int
    pinned: int | None  # `at`, if later events follow it
    story: Story
    status: Status

    @property
    def state(self) -> str:
        return state_of(self.status)

    @property
    def tokens(self) -> Tokens:
        return sum(self.status.tokens.values(), Tokens())

    @property
    def closing(self) -> ev.Closed | None:
        closings = (each for each in self.events[self.at - 1 :: -1] if isinstance(each, ev.Closed))
        return next(closings, None) if self.state == "closed" else None

    def caption(self, event: ev.Event) -> tuple[str, str]:
        """What happened, and why or to what."""
        name = headline(event) or str(event.__struct_config__.tag).replace(".", " ")
        match event:
            case ev.Decided(reason=detail) | ev.Refused(why=detail):
                return name, detail
            case ev.StepFailed():
                return name, f"{event.step}: {event.fault}"
            case ev.Report(step=detail) | ev.Cancelled(actor=detail):
                return name, detail
            case ev.Closed(what=what, merged_by=who):
                return (
                    name,
                    f"The {what} was merged by {who}." if who else f"The {what} was closed.",
                )
        return name, ""


@dataclass(frozen=True)
class Excerpt:
    text: str
    whole_bytes: int
    is_cut: bool


@dataclass(frozen=True)
class IssuePages:
    bus: Bus
    mirrors: Mirrors

    async def overview(self, request: Request) -> Response:
        moment = await self._moment(request)
        at_ms = moment.events[moment.at - 1].at_ms if moment.pinned else now_ms()
        charts = charts_of(moment.events, now_ms())
        return page(request, "issue", moment=moment, charts=charts, at_ms=at_ms)

    async def events(self, request: Request) -> Response:
        return page(request, "events", moment=await self._moment(request))

    async def changes(self, request: Request) -> Response:
        moment, patch, fault = await self._moment(request), b"", None
        try:
            patch = await diff.patch_of(moment.story, self.mirrors, self.bus.blobs)
        except FaultError as error:
            fault = str(error)
        files, more = await asyncio.to_thread(diff.files_of, patch)
        return page(request, "diff", moment=moment, files=files, more=more, fault=fault)

    async def step(self, request: Request) -> Response:
        moment = await self._moment(request)
        rows = (row for chart in charts_of(moment.events, 0) for row in chart.rows)
        for bar in (row for row in rows if isinstance(row, Bar)):
            if (report := bar.report) and str(report.seq) == request.path_params["seq"]:
                texts = {digest: await self._excerpt(digest) for digest in _blobs_of(report)}
                return page(request, "step", moment=moment, bar=bar, report=report, texts=texts)
        raise HTTPException(404, NOWHERE)

    async def patch_file(self, request: Request) -> Response:
        moment = await self._moment(request)
        patch = await diff.patch_of(moment.story, self.mirrors, self.bus.blobs)
        return _download(patch, f"issue-{moment.issue.number}.diff")

    async def log_file(self, request: Request) -> Response:
        if not (stored := (await self.bus.log.read(issue := issue_in(request))).stored):
            raise NoRecordError(issue)
        return _download(stored, f"issue-{issue.number}.jsonl")

    async def blob_file(self, request: Request) -> Response:
        if not re.fullmatch(DIGEST, digest := request.path_params["digest"]):
            raise HTTPException(404, NOWHERE)
        return _download(await self.bus.blobs.get(digest), f"{digest[:12]}.txt")

    async def _moment(self, request: Request) -> Moment:
        issue, asked = issue_in(request), count_in(request, "at")
        events = (await self.bus.log.read(issue)).events
        if not (first := next((e.seq for e in events if isinstance(e, ev.Assigned)), None)):
            raise NoRecordError(issue)
        at = max(first, min(asked or len(events), len(events)))
        try:
            story = await asyncio.wait_for(self.bus.desk.recall("intake", issue, at=at), _RECALL_S)
        except TimeoutError:
            detail = "The orchestrator does not answer. Start it, then load this page again."
            raise HTTPException(503, detail) from None
        if story is None:
            raise NoRecordError(issue)
        pinned = at if at < len(events) else None
        return Moment(issue, events, first, at, pinned, story, Status.of(story))

    async def _excerpt(self, digest: str) -> Excerpt | None:
        """None if the blob is no longer kept."""
        try:
            data = await self.bus.blobs.get(digest)
        except MissingBlobError:
            return None
        text = data.decode(errors="replace")
        shown = cut(text, _TEXT_BYTES_MAX, keep="ends")
        return Excerpt(shown, len(data), is_cut=shown != text)


def _blobs_of(report: ev.StepSucceeded | ev.StepFailed) -> set[str]:
    digests = [report.provenance.prompt, report.provenance.transcript] if report.provenance else []
    if isinstance(report, ev.StepSucceeded) and isinstance(tested := report.result, Tested):
        trials = filter(None, (tested.trial, tested.old_tests, tested.new_tests))
        digests += [run.output for trial in trials for run in trial.runs]
    return set(filter(None, digests))


def _download(data: bytes, name: str) -> Response:
    saved_as = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(data, headers=saved_as, media_type="text/plain")
