"""The calls about a commit's checks. None stands for "GitHub will not tell", never for "nothing".

A refusal has no ETag and costs quota each time, so it is remembered for a while instead.
"""

import re
import time
from collections.abc import Awaitable, Callable
from typing import Any, cast
from urllib.parse import quote
from weakref import WeakKeyDictionary

import httpx
from msgspec import Struct

from machinist_github.client import Repository
from machinist_github.errors import GitHubError
from machinist_github.transport import Transport

_REFUSAL_KEPT_S = 600
_KEPT_MAX = 2000
_JOB_LINK = re.compile(r"/actions/runs/([0-9]{1,19})(?:/jobs?/([0-9]{1,19}))?")
_kept: WeakKeyDictionary[Transport, dict[tuple[str, str], Any]] = WeakKeyDictionary()


class Output(Struct, frozen=True):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class Suite(Struct, frozen=True):
    id: int | None = None


class CheckRun(Struct, frozen=True):
    """Or a job of a workflow run, which has the same core."""

    name: str
    id: int = 0
    status: str | None = None
    conclusion: str | None = None
    output: Output | None = None
    check_suite: Suite | None = None
    html_url: str | None = None
    details_url: str | None = None
    check_run_url: str | None = None  # only a job has it

    @property
    def suite_id(self) -> int | None:
        return self.check_suite.id if self.check_suite else None

    @property
    def linked(self) -> tuple[int | None, int | None]:
        """The ids of the workflow run and the job that its links lead to."""
        found = _JOB_LINK.search(f"{self.html_url} {self.details_url}")
        if found is None:
            return None, None
        return int(found[1]), int(found[2]) if found[2] else None


class WorkflowRun(Struct, frozen=True):
    id: int
    name: str | None = None
    status: str | None = None
    conclusion: str | None = None
    event: str | None = None
    workflow_id: int | None = None
    check_suite_id: int | None = None


class Status(Struct, frozen=True):
    state: str
    context: str = "default"
    description: str | None = None


class Workflow(Struct, frozen=True):
    path: str = ""
    state: str = "active"


class _Context(Struct, frozen=True):
    context: str


class _Parameters(Struct, frozen=True):
    required_status_checks: tuple[_Context, ...] = ()


class _Rule(Struct, frozen=True):
    parameters: _Parameters | None = None


class _Requirement(Struct, frozen=True):
    enforcement_level: str | None = None
    contexts: tuple[str, ...] = ()
    checks: tuple[_Context, ...] = ()


class _Protection(Struct, frozen=True):
    required_status_checks: _Requirement | None = None


class _Branch(Struct, frozen=True):
    protection: _Protection | None = None


class Checks:
    def __init__(self, repository: Repository) -> None:
        self._api = repository.api
        self._path = repository.path
        self._kept = _kept.setdefault(repository.api, {})

    async def check_runs(self, sha: str) -> list[CheckRun] | None:
        return await self._list(f"commits/{sha}/check-runs", list[CheckRun], "check_runs")

    async def statuses(self, sha: str) -> list[Status] | None:
        """The latest of each context."""
        return await self._list(f"commits/{sha}/status", list[Status], "statuses")

    async def workflows(self) -> list[Workflow] | None:
        return await self._list("actions/workflows", list[Workflow], "workflows")

    async def workflow_runs(self, sha: str) -> list[WorkflowRun] | None:
        return await self._list(f"actions/runs?head_sha={sha}", list[WorkflowRun], "workflow_runs")

    async def jobs(self, run: WorkflowRun) -> list[CheckRun] | None:
        return await self._list(f"actions/runs/{run.id}/jobs", list[CheckRun], "jobs")

    async def log(self, job_id: int, bytes_max: int) -> bytes | None:
        path = f"actions/jobs/{job_id}/logs"
        return await self._unless_refused(path, lambda url: self._api.download(url, bytes_max))

    async def required(self, branch: str) -> frozenset[str]:
        """The names that rulesets and classic protection ask for, as far as we may read them."""
        path = f"branches/{quote(branch)}"
        rules = await self._list(f"rules/{path}", list[_Rule]) or ()
        about = await self._unless_refused(path, lambda url: self._api.get(url, _Branch))
        asked = [c for r in rules if r.parameters for c in r.parameters.required_status_checks]
        classic = about.protection.required_status_checks if about and about.protection else None
        if classic is None or classic.enforcement_level == "off":
            classic = _Requirement()
        return frozenset(classic.contexts) | {each.context for each in (*asked, *classic.checks)}

    async def once[T](self, subject: str, read: Callable[[], Awaitable[T]]) -> T:
        """What `read` gave when this subject first came up under this credential."""
        if (self._path, subject) not in self._kept:
            self._keep(subject, await read())
        return cast(T, self._kept[self._path, subject])

    async def _list[T](self, path: str, kind: type[list[T]], within: str = "") -> list[T] | None:
        return await self._unless_refused(path, lambda url: self._api.pages(url, kind, within))

    async def _unless_refused[T](self, path: str, read: Callable[[str], Awaitable[T]]) -> T | None:
        if time.monotonic() < self._kept.get((self._path, path), 0):
            return None
        try:
            return await read(f"{self._path}/{path}")
        except GitHubError as error:
            is_refusal = httpx.codes.is_client_error(error.status)
            if not is_refusal or error.status == httpx.codes.UNAUTHORIZED:
                raise
            # The API can lag behind a push, and then says that there is no such commit.
            if error.status == httpx.codes.FORBIDDEN or not path.startswith("commits/"):
                self._keep(path, time.monotonic() + _REFUSAL_KEPT_S)
            return None

    def _keep(self, subject: str, value: object) -> None:
        self._kept[self._path, subject] = value
        if len(self._kept) > _KEPT_MAX:
            del self._kept[next(iter(self._kept))]
