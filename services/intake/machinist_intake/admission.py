"""Gathers all that an assignment needs, or refuses it. Nothing here writes anywhere."""

import asyncio
import logging
import uuid
from dataclasses import dataclass
from typing import get_args
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from machinist_config.repository import RepositorySettings
from machinist_config.settings import Settings
from machinist_events.faults import FaultError
from machinist_events.issue import Found, Issue, IssueRef, PullRequest, Remark, Revision
from machinist_events.policy import Policy
from machinist_events.schema import Assigned, Outcome, PolicyAmended, Recovered
from machinist_events.status import label_of
from machinist_events.story import Story
from machinist_git.mirror import Mirrors
from machinist_github import shapes, state_comment
from machinist_github.client import Repository
from machinist_github.errors import GitHubError
from machinist_github.session import GitHub
from machinist_intake import remarks
from machinist_intake.policy import configured, policy_at
from machinist_screening.visible import visible

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    issue: IssueRef
    overrides: RepositorySettings
    model: str | None = None


@dataclass(frozen=True)
class Admission:
    settings: Settings
    github: GitHub
    mirrors: Mirrors

    async def consider(self, request: Request, story: Story | None) -> Assigned | PolicyAmended:
        """The input that this request amounts to. Resuming unfinished work assigns nothing."""
        about, shown = await self._look_up(request.issue)
        issue = Issue(
            repository=about.full_name,
            number=request.issue.number,
            url=shown.html_url,
            clone_url=about.clone_url,
            title=shown.title,
            body=visible(shown.body or ""),
        )
        if story and urlsplit(story.issue.url).hostname != urlsplit(issue.url).hostname:
            raise FaultError(
                f"This home already holds {story.issue.url}, of another host",
                "Use one MACHINIST_HOME for each GitHub.",
            )
        if story and not story.rest:
            return PolicyAmended(policy=await self._amended(request, story))
        return await self._assignment(request, story, issue, about.default_branch, shown)

    async def _look_up(self, ref: IssueRef) -> tuple[shapes.Repository, shapes.Issue]:
        repository = self.github.repository(ref.repository)
        try:
            about = await repository.about()
            shown = await repository.issue(ref.number)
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
        if about.permissions and not about.permissions.push:
            raise FaultError(
                f"The token cannot write to {ref.repository}", "Use a token with write access."
            )
        return about, shown

    async def _amended(self, request: Request, story: Story) -> Policy:
        """Today's limits and flags, over the commands that the interrupted run was given."""
        mirror = await self.mirrors.open(story.issue.repository, story.issue.clone_url)
        await mirror.require(story.base_sha)
        environment = story.policy.environment
        earlier = RepositorySettings(
            test=story.policy.test, setup=environment.setup, image=environment.image
        )
        overrides = self._overrides(request, story.issue).over(earlier)
        model = request.model or story.policy.model
        policy = await policy_at(
            mirror.objects, story.base_sha, story.issue, self.settings, overrides, model
        )
        return replace(policy, strikes=story.policy.strikes)

    async def _assignment(
        self, request: Request, story: Story | None, issue: Issue, base: str, shown: shapes.Issue
    ) -> Assigned:
        repository = self.github.repository(issue.repository)
        mirror = await self.mirrors.open(issue.repository, issue.clone_url)
        tips, login, comments = await asyncio.gather(
            mirror.fetch(base, issue.branch), self.github.login(), repository.comments(issue.number)
        )
        if base not in tips:
            raise FaultError(f"{issue.repository} has no commit on {base}", "Push one first.")
        overrides = self._overrides(request, issue)
        policy = await policy_at(
            mirror.objects, tips[base], issue, self.settings, overrides, request.model
        )
        found = await _find(
            repository, issue, await mirror.revision(tips, issue.branch, base), story
        )
        said = remarks.in_comments(comments)
        if found.pull:
            said += await remarks.on_pull(repository, found.pull.number)
        heard = await remarks.by_writers(repository, said)
        assigned = Assigned(
            run_id=f"run_{uuid.uuid7().hex}",
            actor=login,
            issue=issue,
            base_branch=base,
            base_sha=tips[base],
            policy=policy,
            found=found,
            remarks=tuple(heard),
        )
        ours = None if story else state_comment.find(comments, login)
        return _recovered(assigned, ours, shown, heard) if ours else assigned

    def _overrides(self, request: Request, issue: Issue) -> RepositorySettings:
        return request.overrides.over(configured(self.settings, issue.repository))


async def _find(
    repository: Repository, issue: Issue, head: Revision | None, story: Story | None
) -> Found:
    if head is None:
        return Found(rival_url=await _rival(repository, issue))
    known = story.pull.number if story and story.pull else None
    for pull in await repository.pulls_from(issue.branch):
        # A closed one may belong to an earlier branch of the same name.
        if pull.state == "open" or pull.number == known or pull.head.sha == head.sha:
            closed = pull.state != "open"
            return Found(head=head, pull=PullRequest(pull.number, pull.html_url, closed))
    return Found(head=head)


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


def _recovered(
    assigned: Assigned, ours: shapes.Comment, shown: shapes.Issue, heard: dict[Remark, str]
) -> Recovered:
    labels = {label.name.casefold() for label in shown.labels}
    outcomes: tuple[Outcome, ...] = get_args(Outcome.__value__)
    return Recovered(
        **asdict(assigned),
        bookmark=state_comment.read_bookmark(ours),
        rested=next((outcome for outcome in outcomes if label_of(outcome) in labels), None),
        unheard=any(at >= ours.updated_at for at in heard.values()),
    )
