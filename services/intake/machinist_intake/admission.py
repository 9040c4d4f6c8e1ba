"""Gathers all that an assignment needs, or refuses it. Nothing here writes anywhere."""

import logging
import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from machinist_config.repository import RepositorySettings
from machinist_config.settings import Settings, Trigger
from machinist_events.faults import FaultError
from machinist_events.issue import Found, Issue, IssueRef, Revision
from machinist_events.policy import Flags, Policy
from machinist_events.schema import Assigned, Recovered, Resumed
from machinist_events.status import RESTING, label_of
from machinist_events.story import Story
from machinist_events.tasks import beside
from machinist_git.mirror import Mirror, Mirrors
from machinist_git.objects import Objects
from machinist_github import shapes, state_comment
from machinist_github.client import Repository
from machinist_github.errors import GitHubError
from machinist_github.session import GitHub
from machinist_intake import remarks
from machinist_intake.approval import Approved
from machinist_intake.caveats import caveats_of
from machinist_intake.outlook import Outlook, expects_checks
from machinist_intake.policy import configured, policy_at
from machinist_screening.invisible import without_invisible
from machinist_screening.visible import visible

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    issue: IssueRef
    flags: Flags = Flags()  # noqa: RUF009 (it is frozen)
    model: str | None = None
    trigger: Trigger | None = None  # if set, the request stands or falls with that label
    job: str | None = None


@dataclass(frozen=True)
class Admission:
    settings: Settings
    github: GitHub
    mirrors: Mirrors

    async def consider(
        self, request: Request, story: Story | None, approved: Approved | None
    ) -> Assigned | Resumed:
        """The input that this request amounts to. Resuming unfinished work assigns nothing."""
        login = await self.github.login()
        about, shown = await self._look_up(request.issue)
        approved = approved or Approved(login, shown.title, shown.body or "")
        issue = Issue(
            repository=about.full_name,
            number=request.issue.number,
            url=shown.html_url,
            clone_url=about.clone_url,
            title=without_invisible(approved.title),
            body=visible(approved.body).lstrip("\n").rstrip(),
        )
        if story and urlsplit(story.issue.url).hostname != urlsplit(issue.url).hostname:
            raise FaultError(
                f"This home already holds {story.issue.url}, of another host",
                "Use one MACHINIST_HOME for each GitHub.",
            )
        if story and not story.rest:
            return Resumed(job=request.job, policy=await self._amended(request, story))
        return await self._assignment(request, story, issue, about.default_branch, shown, approved)

    async def _look_up(self, ref: IssueRef) -> tuple[shapes.Repository, shapes.Issue]:
        repository = self.github.repository(ref.repository)
        try:
            async with beside(repository.issue(ref.number)) as showing:
                about, shown = await repository.about(), await showing
        except GitHubError as error:
            if error.status not in (404, 410):
                raise
            raise FaultError(
                f"{ref} was not found", "Check the name and number, and that the token can see it."
            ) from error
        if shown.pull_request is not None:
            raise FaultError(f"{ref} is a pull request", "Give the issue that it should close.")
        if shown.state != "open":
            raise FaultError(f"{ref} is closed", "Reopen it, or choose an open issue.")
        if about.archived:
            raise FaultError(f"{ref.repository} is archived", "Unarchive it first.")
        if self.github.is_personal and about.permissions and not about.permissions.push:
            raise FaultError(
                f"The token cannot write to {ref.repository}", "Use a token with write access."
            )
        return about, shown

    async def _amended(self, request: Request, story: Story) -> Policy:
        """Today's limits and flags, on the base that the interrupted run started from."""
        mirror = await self.mirrors.open(story.issue.repository, story.issue.clone_url)
        await mirror.require(story.base_sha)
        policy = await self._policy(request, story, story.issue, mirror.objects, story.base_sha)
        kept = story.policy
        return replace(policy, strikes=kept.strikes, expects_checks=kept.expects_checks)

    async def _assignment(
        self,
        request: Request,
        story: Story | None,
        issue: Issue,
        base: str,
        shown: shapes.Issue,
        approved: Approved,
    ) -> Assigned:
        repository = self.github.repository(issue.repository)
        mirror = await self.mirrors.open(issue.repository, issue.clone_url)
        objects = mirror.objects
        # Side by side, since each waits on GitHub or git. Faults come in the order of the awaits.
        async with (
            beside(Outlook.of(repository, base)) as looking,
            beside(repository.comments(issue.number)) as reading,
        ):
            tips = await _tips(mirror, issue, base)
            async with (
                beside(_earlier_work(repository, mirror, issue, tips, base, story)) as finding,
                beside(caveats_of(objects, tips[base], approved.body)) as noting,
            ):
                policy = await self._policy(request, story, issue, objects, tips[base])
                checks = await expects_checks(await looking, objects, tips[base], issue.branch)
                found, comments, caveats = await finding, await reading, await noting
        said = remarks.in_comments(comments)
        if found.pull:
            said += await remarks.on_pull(repository, found.pull.number)
        heard = await remarks.by_writers(repository, said)
        assigned = Assigned(
            run_id=f"run_{uuid.uuid7().hex}",
            job=request.job,
            actor=approved.actor,
            approval=approved.approval,
            priority=priority_of(shown),
            issue=issue,
            base_branch=base,
            base_sha=tips[base],
            policy=replace(policy, expects_checks=checks),
            found=found,
            remarks=tuple(heard),
            caveats=caveats,
        )
        ours = None if story else state_comment.find(comments, await self.github.login())
        return _recovered(assigned, ours, shown) if ours else assigned

    async def _policy(
        self, request: Request, story: Story | None, issue: Issue, objects: Objects, commit: str
    ) -> Policy:
        flags, model = request.flags, request.model
        # Earlier flags hold, unless the baseline has just shown that they cannot run.
        if story and not (story.rest and story.rest.cause == "baseline"):
            given = {key: value for key, value in asdict(flags).items() if value is not None}
            flags, model = replace(story.policy.flags, **given), model or story.policy.model
        overrides = RepositorySettings(**asdict(flags))
        overrides = overrides.over(configured(self.settings, issue.repository))
        policy = await policy_at(objects, commit, issue, self.settings, overrides, model)
        return replace(policy, flags=flags)


def priority_of(issue: shapes.Issue) -> int:
    return next((n for n in range(4) if f"priority:p{n}" in issue.label_names), 2)


async def _tips(mirror: Mirror, issue: Issue, base: str) -> dict[str, str]:
    folder = issue.branch.partition("/")[0]
    tips = await mirror.fetch(base, issue.branch, folder)
    if base not in tips:
        raise FaultError(f"{issue.repository} has no commit on {base}", "Push one first.")
    if folder in tips:
        raise FaultError(
            f"{issue.repository} has a branch named {folder}, beside which git cannot make "
            f"{issue.branch}",
            "Rename or delete that branch.",
        )
    return tips


async def _earlier_work(
    repository: Repository,
    mirror: Mirror,
    issue: Issue,
    tips: dict[str, str],
    base: str,
    story: Story | None,
) -> Found:
    head = await mirror.revision(tips, issue.branch, base)
    found = await _find(repository, mirror, issue, head, story)
    if head is None:
        return found
    conflict_sha = tips[base] if await mirror.objects.conflicts(head, tips[base]) else None
    return replace(found, conflict_sha=conflict_sha, repairs=await mirror.objects.repairs(head))


async def _find(
    repository: Repository, mirror: Mirror, issue: Issue, head: Revision | None, story: Story | None
) -> Found:
    known = story.pull.number if story and story.pull else None
    if head is None:
        pull = (await repository.pull(known)).for_the_log if known else None
        return Found(pull=pull, rival_url=await _rival(repository, issue))
    found = await repository.pull_of(issue.branch, lambda: mirror.commits_of(head), known)
    return Found(head=head, pull=found.for_the_log if found else None)


async def _rival(repository: Repository, issue: Issue) -> str | None:
    try:
        linked = await repository.linked_pulls(issue.number)
    except GitHubError as error:
        if error.status != 200 or error.fault.kind != "permanent":
            raise
        _logger.warning("older Enterprise Servers cannot list linked pull requests: %s", error)
        return None
    others = (p for p in linked if p.is_cross_repository or p.head_ref_name != issue.branch)
    return next((pull.url for pull in others if pull.state == "OPEN"), None)


def _recovered(assigned: Assigned, ours: shapes.Comment, shown: shapes.Issue) -> Recovered:
    return Recovered(
        **asdict(assigned),
        bookmark=state_comment.read_bookmark(ours),
        rested=next((each for each in RESTING if label_of(each) in shown.label_names), None),
    )
