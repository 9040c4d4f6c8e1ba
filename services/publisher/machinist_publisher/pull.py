"""Makes the pull request match the story: there, described, and a draft until it is finished."""

import asyncio
import logging
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from machinist_events.faults import FaultError
from machinist_events.story import Story
from machinist_github.client import Repository
from machinist_github.errors import GitHubError
from machinist_github.shapes import Pull
from machinist_publisher import description

_logger = logging.getLogger(__name__)


@dataclass
class Pulls:
    repository: Repository
    _has_drafts: bool = field(default=True, init=False)
    _locks: WeakValueDictionary[int, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    def lock(self, issue_number: int) -> asyncio.Lock:
        """Held while the issue's pull request must stay as it was read."""
        return self._locks.setdefault(issue_number, asyncio.Lock())

    async def open(self, story: Story) -> Pull:
        try:
            return await self.repository.open_pull(
                head=story.issue.branch,
                base=story.base_branch,
                title=description.title(story, is_draft=self._has_drafts),
                body=description.body(story),
                draft=self._has_drafts,
            )
        except GitHubError as error:
            message = error.message.lower()
            if error.status == 422 and "draft" in message and self._has_drafts:
                self._has_drafts = False
                return await self.open(story)
            if error.status == 422 and "already exists" in message:
                raise FaultError(error.fault.cause, "Wait a moment.", kind="transient") from error
            raise

    async def describe(self, story: Story, pull: Pull) -> None:
        is_draft = pull.draft
        if not (is_draft or description.is_finished(story)):
            is_draft = await self._back_to_draft(pull)
        title, body = description.title(story, is_draft=is_draft), description.body(story)
        if (title, body) != (pull.title, pull.body):
            await self.repository.edit_pull(pull.number, title, body)

    async def _back_to_draft(self, pull: Pull) -> bool:
        if self._has_drafts:
            try:
                await self.repository.set_draft(pull, True)
            except GitHubError as error:
                if error.fault.kind != "permanent":
                    raise
                _logger.info("the title will mark the pull request as unfinished: %s", error)
                self._has_drafts = False
        return self._has_drafts
