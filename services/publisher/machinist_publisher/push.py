"""Pushes the head, unless the branch has moved under us. Nothing is ever forced."""

import re

from machinist_events.faults import FaultError
from machinist_events.steps import Conflicted, Gone, Overtaken, Pushed
from machinist_events.story import Story
from machinist_git.command import GitError
from machinist_git.mirror import Mirror

_REFUSAL = re.compile(r"\[remote rejected\]|returned error: 40[13]|Authentication failed|denied")
_PASSING = re.compile(r"cannot lock ref|failed to (lock|update ref)|Internal Server Error")
_NAME_CLASH = re.compile(r"directory file conflict|refname conflict|exists; cannot create")


async def push(mirror: Mirror, story: Story) -> Pushed | Overtaken | Gone:
    sha, branch = story.revision.sha, story.issue.branch
    tip = (await mirror.tips(branch)).get(branch)
    if tip == sha:
        return Pushed(sha)
    if tip != story.pushed_sha:
        found = await mirror.head_of(story)
        return Overtaken(found[0]) if found else Gone("branch")
    try:
        await mirror.push(sha, branch)
    except GitError as error:
        if _NAME_CLASH.search(error.output):
            raise FaultError(
                f"The branch {branch} cannot be made, because git lets no branch's name be the "
                "folder of another's",
                f"Rename the branch {branch.partition('/')[0]}, or those under {branch}/.",
            ) from error
        if not _REFUSAL.search(error.output) or _PASSING.search(error.output):
            raise  # the next attempt looks again, and so finds a push that came in between
        said = (line.removeprefix("remote:").strip() for line in error.output.splitlines())
        raise FaultError(
            f"GitHub refused the push to {branch}: {' '.join(filter(None, said))}",
            "Exempt the branch from that rule, or use a token that may push. "
            "If it asks for signatures, set commits.signing_key_file.",
        ) from error
    return Pushed(sha)


async def movement(mirror: Mirror, story: Story) -> Overtaken | Conflicted | Gone | None:
    """Why the head that was verified cannot be called ready, if there is a reason."""
    if (found := await mirror.head_of(story)) is None:
        return Gone("branch")
    head, base_tip = found
    if head.sha != story.revision.sha:
        return Overtaken(head)
    return Conflicted(base_tip) if await mirror.objects.conflicts(head, base_tip) else None
