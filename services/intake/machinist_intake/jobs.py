"""What the API and the console can do to an issue. Both come this way."""

from dataclasses import dataclass

from starlette.exceptions import HTTPException

from machinist_events.faults import FaultError, NoRecordError
from machinist_events.issue import IssueRef
from machinist_events.schema import Cancelled
from machinist_events.status import Status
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
        if (story := await self.intake.bus.desk.recall("intake", issue)) is None:
            raise NoRecordError(issue)
        return Status.of(story)

    async def export(self, issue: IssueRef) -> bytes:
        """Unchecked: a damaged log is the one that an auditor most needs to see."""
        if not (stored := await self.intake.bus.log.stored(issue)):
            raise NoRecordError(issue)
        return stored
