"""Finds the log that an earlier job left. Anyone's pull request can upload under our name.

A log holds verdicts, so one is believed only from a run that the default branch's own copy of this
workflow made for an `issues` event. A chain that verifies proves nothing of who wrote it.
"""

from msgspec import Struct

from machinist_cli.actions.archive import BYTES_MAX, Archive, UnfitError
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_github import state_comment
from machinist_github.client import Repository
from machinist_github.session import GitHub

_TRIES_MAX = 10


class _Origin(Struct, frozen=True):
    id: int
    repository_id: int
    head_repository_id: int | None = None
    head_branch: str | None = None


class _Artifact(Struct, frozen=True):
    id: int
    size_in_bytes: int
    expired: bool
    created_at: str | None = None
    workflow_run: _Origin | None = None


class _Run(Struct, frozen=True):
    event: str
    path: str


async def newest_archive(github: GitHub, issue: IssueRef, workflow: str) -> Archive | None:
    repository = github.repository(issue.repository)
    candidates = await _from_the_default_branch(repository, f"machinist-issue-{issue.number}")
    if not candidates:
        return None
    ours = state_comment.find(await repository.comments(issue.number), await github.login())
    bookmark = state_comment.read_bookmark(ours) if ours else None
    for artifact, run_id in candidates[:_TRIES_MAX]:
        try:
            archive = Archive.unpack(await _fetch(repository, artifact, run_id, workflow), issue)
            if ours and not (bookmark and bookmark.log_head in archive.hashes):
                raise UnfitError("it does not reach the event that the state comment quotes")
        except (UnfitError, FaultError) as error:
            say(f"Passing over the artifact of run {run_id}: {error}")
        else:
            say(f"Resuming from the artifact of run {run_id}.")
            return archive
    return None


async def _from_the_default_branch(
    repository: Repository, name: str
) -> list[tuple[_Artifact, int]]:
    """Each with its run, the newest first."""
    path = f"{repository.path}/actions/artifacts?name={name}"
    listed = await repository.api.pages(path, list[_Artifact], within="artifacts")
    listed.sort(key=lambda artifact: (artifact.created_at or "", artifact.id), reverse=True)
    branch = (await repository.about()).default_branch
    return [
        (artifact, run.id)
        for artifact in listed
        if (run := artifact.workflow_run)
        and not artifact.expired
        and (run.head_repository_id, run.head_branch) == (run.repository_id, branch)
    ]


async def _fetch(repository: Repository, artifact: _Artifact, run_id: int, workflow: str) -> bytes:
    actions = f"{repository.path}/actions"
    run = await repository.api.get(f"{actions}/runs/{run_id}", _Run)
    if (run.event, run.path.partition("@")[0]) != ("issues", workflow):
        raise UnfitError(f"it comes from {run.path}, on {run.event}")
    if artifact.size_in_bytes > BYTES_MAX:
        raise UnfitError(f"it is over {BYTES_MAX:,} bytes")
    return await repository.api.download(f"{actions}/artifacts/{artifact.id}/zip", BYTES_MAX)
