"""Pushing, opening and marking ready. Each looks before it writes, so it is safe to repeat."""

from functools import partial

from machinist_events.blobs import Blobs
from machinist_events.steps import Gone, Opened, Readied, Result
from machinist_events.story import Story
from machinist_events.worker import Order
from machinist_git.mirror import Mirrors
from machinist_github.closure import closure_of
from machinist_publisher.pull import Pulls
from machinist_publisher.push import movement, push


async def perform(order: Order, pulls: Pulls, mirrors: Mirrors, blobs: Blobs) -> Result:
    story = order.story
    async with pulls.lock(story.issue.number):
        closed, pull = await closure_of(pulls.repository, story)
        if closed:
            return Gone(closed.what, closed.merged_by)
        if order.step.kind == "open":
            # Look first: an earlier attempt may have landed unheard, and even been closed since.
            commits = partial(_commits_on_branch, mirrors, story, blobs)
            pull = await pulls.repository.pull_of(story.issue.branch, commits)
            pull = pull or await pulls.open(story)
            return Opened(pull.for_the_log) if pull.state == "open" else Gone("pull request")
        mirror = await mirrors.for_story(story, blobs)
        if order.step.kind == "push":
            return await push(mirror, story)
        assert pull is not None, "a round passes only once the pull request is open"
        await pulls.describe(story, pull)
        if moved := await movement(mirror, story):
            return moved
        if pull.draft:
            await pulls.repository.set_draft(pull, False)
        return Readied()


async def _commits_on_branch(mirrors: Mirrors, story: Story, blobs: Blobs) -> set[str]:
    mirror = await mirrors.for_story(story, blobs)
    found = await mirror.head_of(story)
    return await mirror.commits_of(found[0] if found else story.revision)
