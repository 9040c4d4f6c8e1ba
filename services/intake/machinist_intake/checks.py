"""GitHub's checks on one commit, as the round's judge needs them.

Only a check that ran and found fault is "failed". One that was cancelled, went stale or could not
start says nothing of the change, so it is "not-started". The same state of GitHub reads the same.
"""

import asyncio
import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from msgspec.structs import replace

from machinist_events.faults import FaultError
from machinist_events.issue import Check
from machinist_events.story import Story
from machinist_events.tasks import beside
from machinist_github.checks import CheckRun, Checks, Output, Suite, WorkflowRun
from machinist_github.client import Repository
from machinist_screening.secrets import Secrets
from machinist_screening.text import cut, one_line, plain

type _State = Literal["failed", "running", "not-started", "passed"]

UNREADABLE = "Checks that the token cannot read"
_UNREADABLE_REMEDY = "Give the token or the App read access to checks, statuses and actions."
_WORST_FIRST = ("failed", "running", "not-started", "passed")
_STATES: frozendict[str, _State] = frozendict(
    success="passed",
    neutral="passed",
    skipped="passed",
    failure="failed",
    error="failed",
    timed_out="failed",
    queued="running",
    requested="running",
    pending="running",
    in_progress="running",
)
CHECKS_MAX = 500
_OUTPUT_BYTES_MAX = 6_000
_ALL_OUTPUT_BYTES_MAX = 180_000
_LOGS_MAX = _ALL_OUTPUT_BYTES_MAX // _OUTPUT_BYTES_MAX
_LOG_BYTES_MAX = 1_000_000
_TIMESTAMP = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?", re.MULTILINE)
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Result:
    name: str
    state: _State
    said: str = ""
    check_run: CheckRun | None = None
    runs: Sequence[WorkflowRun] = ()  # those that it may be a job of
    workflow_id: int | None = None

    def is_same_check(self, other: _Result) -> bool:
        """Two workflows may each have a job of one name."""
        workflows = {self.workflow_id, other.workflow_id} - {None}
        return self.name == other.name and len(workflows) <= 1


async def read_checks(repository: Repository, story: Story, secrets: Secrets) -> tuple[Check, ...]:
    """One for each name, in order. Where several share a name, the worst speaks for them."""
    if (sha := story.pushed_sha) is None:
        return ()
    github, base = Checks(repository), story.base_branch
    asking = github.once(f"required {sha} {base}", lambda: github.required(base))
    async with beside(asking) as requiring:
        results, required = await _results(github, sha), await requiring
    seen = {each.name.casefold() for each in results}
    results += [_Result(name, "not-started") for name in required if name.casefold() not in seen]
    has_failed = any(each.state == "failed" for each in results)
    on_base = await _results(github, story.revision.base_sha) if has_failed else []
    broken = [each for each in on_base if each.state == "failed"]

    def is_inherited(result: _Result) -> bool:
        return result.state == "failed" and any(map(result.is_same_check, broken))

    results.sort(key=lambda each: (each.name, _WORST_FIRST.index(each.state), is_inherited(each)))
    checks, logs_left = [], _LOGS_MAX
    for name, (worst, *_) in groupby(results, key=lambda each: each.name):
        log = ""
        if worst.state == "failed" and logs_left:
            log, logs_left = await _log_once(github, sha, worst, secrets), logs_left - 1
        checks.append(
            Check(
                name=one_line(secrets.redact(plain(name))),
                status=worst.state,
                fails_on_base=is_inherited(worst),
                output=log or cut(secrets.redact(plain(worst.said)), _OUTPUT_BYTES_MAX),
            )
        )
    checks = _at_most(checks, CHECKS_MAX)
    share_bytes = _ALL_OUTPUT_BYTES_MAX // max(1, sum(bool(each.output) for each in checks))
    return tuple(replace(c, output=cut(c.output, share_bytes, keep="ends")) for c in checks)


def _at_most(checks: list[Check], count: int) -> list[Check]:
    """The least telling go under one name, and the worst of them speaks for them."""
    if len(checks) <= count:
        return checks

    def gravity(check: Check) -> tuple[bool, bool, int]:
        return check.status == "passed", check.fails_on_base, _WORST_FIRST.index(check.status)

    ranked = sorted(checks, key=gravity)
    kept, (worst, *others) = ranked[: count - 1], ranked[count - 1 :]
    folded = replace(worst, name=f"{worst.name} and {len(others):,} more checks")
    return [*sorted(kept, key=lambda check: check.name), folded]


async def _results(github: Checks, sha: str) -> list[_Result]:
    # Runs come first: one that had finished by then has all its jobs in the later answer.
    every_run = await github.workflow_runs(sha) or []
    runs = _current(every_run)
    listed = await github.check_runs(sha)
    statuses = await github.statuses(sha)
    left_out = {each.check_suite_id for each in every_run if each not in runs} - {None}
    found = await _jobs(github, runs) if listed is None else listed
    latest = {
        (each.suite_id, each.name): each
        for each in sorted(found, key=lambda each: each.id)
        if each.suite_id not in left_out and not _is_ours(each.linked[0])
    }
    jobs = [_job_result(each, runs) for each in latest.values()]
    results = [*jobs, *_unaccounted(runs, jobs, sees_jobs=listed is not None)]
    for status in statuses or ():
        state = _STATES.get(status.state, "not-started")
        said = status.description if state == "failed" else None
        results.append(_Result(status.context, state, said or ""))
    if statuses is None or (listed is None and not runs):
        results.append(_Result(UNREADABLE, "not-started", _UNREADABLE_REMEDY))
    return results


def _is_ours(run_id: int | None) -> bool:
    return str(run_id) == os.environ.get("GITHUB_RUN_ID")


def _current(runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
    """The newest for each workflow and event. Not our own workflow's: they queue behind us."""
    oldest_first = sorted(runs, key=lambda run: run.id)
    ours = {run.workflow_id or run.name for run in oldest_first if _is_ours(run.id)}
    newest = {(run.workflow_id or run.name, run.event): run for run in oldest_first}
    return [run for (workflow, _), run in newest.items() if workflow not in ours]


async def _jobs(github: Checks, runs: Iterable[WorkflowRun]) -> list[CheckRun]:
    return [
        replace(job, check_suite=Suite(run.check_suite_id))
        for run in runs
        for job in await github.jobs(run) or ()
    ]


def _state(item: CheckRun | WorkflowRun) -> _State:
    return _STATES.get(item.conclusion or item.status or "", "not-started")


def _reason(item: CheckRun | WorkflowRun) -> str:
    is_plain = _state(item) in ("passed", "running")
    return "" if is_plain else f"GitHub reports it as {item.conclusion or item.status}."


def _job_result(item: CheckRun, runs: Sequence[WorkflowRun]) -> _Result:
    state, output = _state(item), item.output or Output()
    parts = (output.title, output.summary, output.text) if state == "failed" else ()
    owners = [
        run for run in runs if item.suite_id is None or run.check_suite_id in (None, item.suite_id)
    ]
    workflow_id = owners[0].workflow_id if len(owners) == 1 else None
    said = "\n\n".join(filter(None, parts)) or _reason(item)
    return _Result(item.name, state, said, item, owners, workflow_id)


def _unaccounted(
    runs: Iterable[WorkflowRun], jobs: Sequence[_Result], *, sees_jobs: bool
) -> Iterable[_Result]:
    """The runs whose jobs do not tell their state: a job gets no check run until it is due."""
    for run in runs:
        state, told = _state(run), {job.state for job in jobs if run in job.runs}
        if state in told or (told and state in ("passed", "failed")):
            continue
        if state == "failed" and sees_jobs:
            state = "not-started"  # it failed with no job, so GitHub could not load the workflow
        name = run.name or f"Workflow run {run.id}"
        yield _Result(name, state, _reason(run), workflow_id=run.workflow_id)


async def _log_once(github: Checks, sha: str, result: _Result, secrets: Secrets) -> str:
    if (item := result.check_run) is None:
        return ""

    async def read() -> str:
        try:
            log = await github.log(await _job_id(github, item, result.runs), _LOG_BYTES_MAX)
        except FaultError as error:  # logs are on another host, which a network may shut out
            _logger.warning("a failed check is reported without its log: %s", error.fault.cause)
            return ""
        return await asyncio.to_thread(_useful_end, log or b"", secrets)

    return await github.once(f"log {sha} {item.id} {item.name}", read)


async def _job_id(github: Checks, item: CheckRun, runs: Iterable[WorkflowRun]) -> int:
    """GitHub does not promise that a job shares its check run's id, so that is the last guess."""
    if item.check_run_url:
        return item.id
    if linked := item.linked[1]:
        return linked
    jobs = await _jobs(github, runs)
    exact = [job for job in jobs if (job.check_run_url or "").endswith(f"/{item.id}")]
    named = [job for job in jobs if (job.name, _state(job)) == (item.name, "failed")]
    return (exact or named or [item])[0].id


def _useful_end(log: bytes, secrets: Secrets) -> str:
    """Up to the last error, since the steps that tidy up can be longer than all that we keep."""
    if len(log) >= _LOG_BYTES_MAX:
        log = log.partition(b"\n")[2] or log  # a line that lost its start may hold half a secret
    text = secrets.redact(_TIMESTAMP.sub("", plain(log.decode(errors="replace"))))
    before, mark, after = text.rpartition("##[error]")
    if mark:
        text = before + mark + after.partition("\n##[group]")[0]
    data = text.partition("\nPost job cleanup.")[0].strip().encode()
    if len(data) <= _OUTPUT_BYTES_MAX:
        return data.decode()
    notice = "[The log's start is cut.]\n"
    return notice + data[len(notice) - _OUTPUT_BYTES_MAX :].decode(errors="ignore")
