"""Makes one commit of an author's work. What fails the checks is neither stored nor pushed."""

import asyncio
from collections.abc import Sequence

from machinist_events.blobs import Blobs
from machinist_events.faults import FaultError
from machinist_events.issue import Revision
from machinist_events.steps import Question
from machinist_events.story import Story
from machinist_git.command import GitError
from machinist_git.objects import Delta, Objects
from machinist_screening.change import ChangedFile, Objection, oversize, screen
from machinist_screening.markdown import defuse
from machinist_screening.secrets import Secrets
from machinist_screening.text import one_line

_OBJECTIONS_TOLD_MAX = 10


async def commit_work(
    bundle: bytes, story: Story, trusted: Objects, secrets: Secrets, blobs: Blobs
) -> Revision | Question | None:
    """The new head, a question about a protected path, or None if no file changed."""
    start = story.revision
    async with trusted.quarantine() as objects:
        try:
            work = await objects.unbundle(bundle)
        except GitError as error:
            raise _rejected(f"git refuses it ({error.output})") from error
        if not (deltas := await objects.deltas(start.sha, work)):
            return None
        objections = await _objections(objects, deltas, story, secrets)
        if faulty := [each for each in objections if each.kind != "protected"]:
            raise _rejected(_told(faulty))
        if objections:
            return Question(
                f"The change was not pushed, because it touches protected paths: "
                f"{_told(objections)} Should it do without them, will you make that edit yourself, "
                "or will you lift the protection with a `!` pattern in `protected_paths`?"
            )
        sha = await objects.commit(f"{work}^{{tree}}", start.sha, _message(story, secrets))
        checked = await objects.bundle(start.base_sha, sha, story.issue.branch)
    await trusted.unbundle(checked)
    return Revision(sha, start.base_sha, await blobs.put(checked))


async def _objections(
    objects: Objects, deltas: Sequence[Delta], story: Story, secrets: Secrets
) -> list[Objection]:
    written = [delta for delta in deltas if delta.new.is_blob]
    sizes = await objects.sizes([delta.new.sha for delta in written])
    if objections := oversize({d.path: size for d, size in zip(written, sizes, strict=True)}):
        return objections
    old = await objects.contents([delta.old.sha for delta in deltas])
    new = await objects.contents([delta.new.sha for delta in deltas])
    files = [
        ChangedFile(delta.path, delta.old.mode, delta.new.mode, before, after)
        for delta, before, after in zip(deltas, old, new, strict=True)
    ]
    return await asyncio.to_thread(screen, files, secrets, story.policy.protected_paths)


def _message(story: Story, secrets: Secrets) -> str:
    """No word of the author's: reviewers read the history."""
    title = one_line(secrets.redact(story.issue.title), 150)
    subject = f"Repair {story.repairs + 1}: {title}" if story.head else title
    return f"{defuse(subject)}\n\nMachinist-Issue: {story.issue.number}\n"


def _told(objections: Sequence[Objection]) -> str:
    untold = len(objections) - _OBJECTIONS_TOLD_MAX
    details = [each.detail for each in objections[:_OBJECTIONS_TOLD_MAX]]
    return " ".join([*details, f"There are {untold} more."] if untold > 0 else details)


def _rejected(why: str) -> FaultError:
    return FaultError(
        f"The change was discarded: {why}",
        "Say in a comment how to do without that, or have .gitignore exclude it.",
        kind="transient",
    )
