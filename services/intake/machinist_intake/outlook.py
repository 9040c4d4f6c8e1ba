"""Whether checks are to be expected on a change, so that a round knows to wait for them."""

from dataclasses import dataclass
from typing import Self

from machinist_git.objects import Objects
from machinist_github.checks import Checks, Workflow
from machinist_github.client import Repository
from machinist_intake.ci import WORKFLOWS_BYTES_MAX, push_starts_ci, starts


@dataclass(frozen=True)
class Outlook:
    """What GitHub says of a repository's checks, before there is a commit to run them on."""

    has_required: bool
    workflows: list[Workflow] | None  # None if we may not list them

    @classmethod
    async def of(cls, repository: Repository, base_branch: str) -> Self:
        github = Checks(repository)
        has_required = bool(await github.required(base_branch))
        return cls(has_required, None if has_required else await github.workflows())


async def expects_checks(outlook: Outlook, objects: Objects, base_sha: str, branch: str) -> bool:
    if outlook.has_required:
        return True
    if outlook.workflows is None:
        return await push_starts_ci(objects, base_sha, branch)
    active = {each.path for each in outlook.workflows if each.state == "active"}
    if not active:
        return False
    files = await objects.listing(base_sha, ".github/workflows/")
    if not active <= files.keys():
        return True
    contents = await objects.contents([files[path].sha for path in active], WORKFLOWS_BYTES_MAX)
    return any(starts(content, branch) for content in contents)
