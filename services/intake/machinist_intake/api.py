"""`/api/v1`. `web.py` guards it, before a byte of any body is read."""

import re
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, Field

from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_github.addresses import issue_in_prompt
from machinist_intake.catalog import Catalog
from machinist_intake.jobs import DIGEST, NAME, NUMBER_MAX, Jobs
from machinist_intake.service import Intake

PREFIX = "/api/v1"
_ISSUE = "/issues/{owner}/{name}/{number}"
_PAGE_MAX = 1_000

type _Name = Annotated[str, Path(pattern=NAME)]


class Job(BaseModel, extra="forbid"):
    prompt: str = Field(description='Names exactly one open issue, as in "Complete URL".')
    repository: str | None = Field(None, description="A name under [github.repositories].")
    command: Literal["foreman"] | None = None
    model: str | None = Field(None, max_length=200)


class Queued(BaseModel):
    id: str = Field(description="`job_` and 24 hex digits.")


def _issue(
    owner: _Name, name: _Name, number: Annotated[int, Path(gt=0, lt=NUMBER_MAX)]
) -> IssueRef:
    return IssueRef(f"{owner}/{name}", number)


type _Issue = Annotated[IssueRef, Depends(_issue)]


def routes(jobs: Jobs, catalog: Catalog) -> APIRouter:
    router = APIRouter(prefix=PREFIX, tags=["Jobs"], dependencies=[Depends(HTTPBearer())])

    @router.post("/jobs", status_code=201, summary="Queue an issue, or get the job that it has")
    async def submit(job: Job) -> Queued:
        return Queued(id=await jobs.submit(_subject_of(job, jobs.intake), job.model or None))

    @router.get("/status", summary="A page of statuses, as {issues, total, next}")
    async def statuses(
        limit: Annotated[int, Query(ge=1, le=_PAGE_MAX)] = 100,
        offset: Annotated[int, Query(ge=0)] = 0,
        state: str = "",
        q: str = "",
    ) -> Response:
        """What needs a person comes first, then the newest. `next` is an offset, or null."""
        page = (await catalog.current()).page(state, catalog.matching(q), offset, limit)
        issues = [entry.json for entry in page.entries]
        return _json({"issues": issues, "total": page.total, "next": page.next})

    @router.get("/jobs/{id}", summary="The status of a job's issue")
    async def job(id: str) -> Response:
        return _json((await catalog.current()).of_job(id).json)

    @router.get(_ISSUE, summary="The status of an issue")
    async def status(issue: _Issue) -> Response:
        return _json(await jobs.status(issue))

    @router.get(f"{_ISSUE}/events", summary="An issue's event log, as JSON Lines")
    async def events(issue: _Issue) -> Response:
        return Response(await jobs.export(issue), media_type="application/jsonl")

    @router.post(f"{_ISSUE}/cancel", summary="Stop the work, and return the status")
    async def cancel(issue: _Issue) -> Response:
        await jobs.cancel(issue, "the holder of the API token")
        return _json(await jobs.status(issue))

    @router.get("/blobs/{sha256}", summary="A prompt, transcript, test output or git bundle")
    async def blob(sha256: Annotated[str, Path(pattern=DIGEST)]) -> Response:
        return Response(await jobs.blob(sha256), media_type="application/octet-stream")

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
    return issue


def _sole(pattern: str | None) -> str:
    if pattern is None or not re.fullmatch(r"[\w-]+/\w[\w.-]*", pattern, re.ASCII):
        raise FaultError("A number alone names no repository", "Give the issue's URL.")
    return pattern


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
