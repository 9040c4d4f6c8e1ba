"""What the API and the console can do to an issue. Both come this way."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from machinist_events.blobs import MissingBlobError
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.issue import IssueRef
from machinist_events.schema import Cancelled
from machinist_events.status import Status
from machinist_events.story import Story
from machinist_intake.admission import Request
from machinist_intake.reception import new_job
from machinist_intake.service import Intake

NAME = r"^[A-Za-z0-9_.-]{1,100}$"  # of an owner or a repository
NUMBER_MAX = 10**15  # a subject of unbounded length would make NATS hang up on us
DIGEST = r"^[0-9a-f]{64}$"


@dataclass(frozen=True)
class Jobs:
    intake: Intake

    async def submit(self, issue: IssueRef, model: str | None = None) -> str:
        intake = self.intake
        if intake.settings.github.repositories and not intake.covers(issue.repository):
            raise FaultError(
                f"This server does not work on {issue.repository}",
                "Add it to [github.repositories].",
            )
        async with self._knowing_damage(issue):
            story = await intake.reception.admit(Request(issue, model=model, job=new_job()))
        if story and story.job:
            return story.job
        doing = "is ready, with nothing new" if story and story.rest else "is in the hands of a run"
        raise HTTPException(409, f"{issue} {doing}. See `machinist status`.")

    async def cancel(self, issue: IssueRef, actor: str) -> None:
        if not ((status := await self.status(issue)).job or status.resting):
            raise HTTPException(409, f"{issue} is in the hands of a run. Cancel it in that home.")
        await self.intake.bus.desk.tell("intake", issue, Cancelled(actor=actor))

    async def status(self, issue: IssueRef) -> Status:
        return Status.of(await self.story(issue))

    async def story(self, issue: IssueRef, at: int | None = None) -> Story:
        async with self._knowing_damage(issue):
            story = await self.intake.bus.desk.recall("intake", issue, at)
        if story is None:
            raise NoRecordError(issue)
        return story

    async def export(self, issue: IssueRef) -> bytes:
        """Unchecked: a damaged log is the one that an auditor most needs to see."""
        if not (stored := await self.intake.bus.log.stored(issue)):
            raise NoRecordError(issue)
        return stored

    async def blob(self, digest: str) -> bytes:
        try:
            return await self.intake.bus.blobs.get(digest)
        except FaultError as error:
            if isinstance(error, MissingBlobError) or error.fault.kind != "permanent":
                raise
            raise HTTPException(500, str(error)) from error

    @asynccontextmanager
    async def _knowing_damage(self, issue: IssueRef) -> AsyncIterator[None]:
        """The orchestrator's faults arrive as mere words, and would pass for the caller's own."""
        try:
            yield
        except FaultError as error:
            if error.fault.kind == "permanent":
                await self.intake.bus.log.read(issue)  # raises DamagedLogError, if that is why
            raise
