"""Polls the issues that are being worked on, for a moved head or a closing."""

import asyncio
import logging
from dataclasses import dataclass

from machinist_events.bus import OUTAGES, Bus
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.schema import Closed, HeadMoved
from machinist_events.story import Story
from machinist_git.mirror import Mirrors
from machinist_github.closure import closure_of
from machinist_github.session import GitHub

_POLL_EVERY_S = 2  # conditional requests, which cost no quota while nothing changes
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watch:
    bus: Bus
    github: GitHub
    mirrors: Mirrors

    async def serve(self) -> None:
        while True:
            await asyncio.sleep(_POLL_EVERY_S)
            try:
                for issue in await self.bus.issues():
                    await self.poll(issue)
            except (FaultError, *OUTAGES) as error:
                _logger.warning("a poll failed, and the next will make up for it: %s", error)

    async def poll(self, issue: IssueRef) -> None:
        story = await self.bus.desk.recall("intake", issue)
        if story and not story.rest and (news := await self._news(story)):
            await self.bus.desk.tell("intake", issue, news)

    async def _news(self, story: Story) -> Closed | HeadMoved | None:
        closed, pull = await closure_of(self.github.repository(story.issue.repository), story)
        if closed or pull is None or pull.head.sha == story.pushed_sha:
            return closed
        # The API can lag behind a push, so git has the last word.
        mirror = await self.mirrors.open(story.issue.repository, story.issue.clone_url)
        head = await mirror.head_of(story.issue.branch, story.base_branch)
        return HeadMoved(head=head, previous_sha=story.pushed_sha) if head else None
