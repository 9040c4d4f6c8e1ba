"""`/api/v1`. `web.py` guards it, before a byte of any body is read."""

import re
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Path, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from machinist_events.faults import FaultError, NoRecordError
from machinist_events.issue import IssueRef
from machinist_events.schema import Cancelled
from machinist_events.status import Status
from machinist_github.addresses import issue_in_prompt
from machinist_intake.admission import Request
from machinist_intake.reception import new_job
from machinist_intake.service import Intake

PREFIX = "/api/v1"
_ISSUE = "/issues/{owner}/{name}/{number}"

type _Name = Annotated[str, Path(pattern=r"^[A-Za-z0-9_.-]{1,100}$")]


class Job(BaseModel, extra="forbid"):
    prompt: str = Field(description='Names exactly one open issue, as in "Complete URL".')
    repository: str | None = Field(None, description="A name under [github.repositories].")
    command: Literal["foreman"] | None = None
    model: str | None = Field(None, max_length=200)


class Queued(BaseModel):
    id: str = Field(description="`job_` and 24 hex digits.")


def _issue(owner: _Name, name: _Name, number: Annotated[int, Path(gt=0)]) -> IssueRef:
    return IssueRef(f"{owner}/{name}", number)


type _Issue = Annotated[IssueRef, Depends(_issue)]


def routes(intake: Intake) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["Jobs"], dependencies=[Depends(HTTPBearer())])
    bus = intake.bus

    @router.post("/jobs", status_code=201, summary="Queue an issue, or get the job that it has")
    async def submit(job: Job) -> Queued:
        issue = _subject_of(job, intake)
        story = await intake.reception.admit(Request(issue, model=job.model or None, job=new_job()))
        if story and story.job:
            return Queued(id=story.job)
        doing = "is ready, with nothing new" if story and story.rest else "is in the hands of a run"
        raise HTTPException(409, f"{issue} {doing}. See `machinist status`.")

    @router.get("/status", summary="The status of every issue, as {issues: [...]}")
    async def statuses() -> Response:
        return _json({"issues": list((await bus.statuses.all()).values())})

    @router.get("/jobs/{id}", summary="The status of a job's issue")
    async def job(id: str) -> Response:
        return _json(Status.of_job(id, (await bus.statuses.all()).values()))

    @router.get(_ISSUE, summary="The status of an issue")
    async def status(issue: _Issue) -> Response:
        return _json(await _known(issue))

    @router.get(f"{_ISSUE}/events", summary="An issue's event log, as JSON Lines")
    async def events(issue: _Issue) -> Response:
        if not (stored := (await bus.log.read(issue)).stored):
            raise NoRecordError(issue)
        return Response(stored, media_type="application/jsonl")

    @router.post(f"{_ISSUE}/cancel", summary="Stop the work, and return the status")
    async def cancel(issue: _Issue) -> Response:
        if not ((status := await _known(issue)).job or status.resting):
            raise HTTPException(409, f"{issue} is in the hands of a run. Cancel it in that home.")
        await bus.desk.tell("intake", issue, Cancelled(actor="the holder of the API token"))
        return _json(await _known(issue))

    async def _known(issue: IssueRef) -> Status:
        if (story := await bus.desk.recall("intake", issue)) is None:
            raise NoRecordError(issue)
        return Status.of(story)

    return router


def _subject_of(job: Job, intake: Intake) -> IssueRef:
    github = intake.settings.github
    pattern = None
    if job.repository:
        names = {name.casefold(): each for name, each in github.repositories.items()}
        pattern = names.get(job.repository.casefold(), job.repository).lower()
        if "/" not in pattern:
            known = ", ".join(github.repositories) or "none"
            raise FaultError(
                f"No repository is named {job.repository}",
                f"Use a name under [github.repositories]: {known}.",
            )
    issue = issue_in_prompt(job.prompt, github.api_url, lambda: _sole(pattern))
    if pattern and pattern not in (issue.repository, f"{issue.repository.split('/')[0]}/*"):
        raise FaultError(f"{issue} is not an issue of {pattern}", "Correct one of them.")
    if github.repositories and not intake.covers(issue.repository):
        raise FaultError(
            f"This server does not work on {issue.repository}", "Add it to [github.repositories]."
        )
    return issue


def _sole(pattern: str | None) -> str:
    if pattern is None or not re.fullmatch(r"[\w-]+/\w[\w.-]*", pattern, re.ASCII):
        raise FaultError("A number alone names no repository", "Give the issue's URL.")
    return pattern


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
