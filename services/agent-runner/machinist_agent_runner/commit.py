"""Makes one commit of an author's work. What fails the checks is neither stored nor pushed."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from machinist_events.blobs import Blobs
from machinist_events.faults import FaultError
from machinist_events.issue import Revision
from machinist_events.steps import Question
from machinist_events.story import Story
from machinist_events.tasks import together
from machinist_git.command import GitError
from machinist_git.mirror import Mirror
from machinist_git.objects import REPAIR_TRAILER, Delta, Objects
from machinist_screening.change import CHANGE_BYTES_MAX, ChangedFile, Objection, oversize, screen
from machinist_screening.markdown import defuse
from machinist_screening.secrets import Secrets
from machinist_screening.text import one_line

_OBJECTIONS_TOLD_MAX = 10


@dataclass(frozen=True)
class Start:
    """What an author starts from: the head, or the head with a conflicting base merged in."""

    sha: str
    base_sha: str
    parents: tuple[str, ...]
    conflicts: tuple[str, ...] = ()


async def start_of(role: str, story: Story, mirror: Mirror) -> Start:
    head, base = story.revision, story.conflict_sha
    if role != "fixer" or base is None:
        return Start(head.sha, head.base_sha, (head.sha,))
    await mirror.require(base)
    merge = await mirror.objects.merge(head.sha, base)
    # This commit has the markers in it, and stays behind: the fixer's takes its place.
    sha = await mirror.objects.commit(merge.tree, (head.sha, base), "Merge, with conflicts")
    return Start(sha, base, (head.sha, base), merge.conflicts)


async def commit_work(
    bundle: bytes, start: Start, story: Story, trusted: Objects, secrets: Secrets, blobs: Blobs
) -> Revision | Question | None:
    """The new head, a question for a person, or None if no file changed."""
    async with trusted.quarantine() as objects:
        try:
            work = await objects.unbundle(bundle)
        except GitError as error:
            raise _rejected(f"git refuses it ({error.output})") from error
        if not ((deltas := await objects.deltas(start.sha, work)) or len(start.parents) > 1):
            return None
        if not await objects.deltas(start.base_sha, work):
            return Question("The repair would undo the whole change. What should be done instead?")
        objections = await _objections(objects, deltas, story, secrets)
        if faulty := [each for each in objections if each.kind != "protected"]:
            raise _rejected(_told(faulty))
        if objections:
            return Question(
                f"The change was not pushed, because it touches protected paths: "
                f"{_told(objections)} Should it do without them, will you make that edit yourself, "
                "or will you lift the protection with a `!` pattern in `protected_paths`?"
            )
        await _check_resolved(objects, start, work)
        sha = await objects.commit(f"{work}^{{tree}}", start.parents, _message(story, secrets))
        checked = await objects.bundle(start.base_sha, sha, story.issue.branch)
    await trusted.take_in(checked)
    return Revision(sha, start.base_sha, await blobs.put(checked))


async def _check_resolved(objects: Objects, start: Start, work: str) -> None:
    if not start.conflicts:
        return
    files = await objects.listing(work, deep=True)  # their names may not fit a command line
    entries = {path: files[path] for path in start.conflicts if path in files}
    markers = (f"<<<<<<< {start.parents[0]}".encode(), f">>>>>>> {start.parents[1]}".encode())
    contents = await objects.contents([entry.sha for entry in entries.values()])
    for path, content in zip(entries, contents, strict=True):
        if any(marker in content for marker in markers):
            raise _rejected(f"{one_line(path)} still holds conflict markers.")


async def _objections(
    objects: Objects, deltas: Sequence[Delta], story: Story, secrets: Secrets
) -> list[Objection]:
    written = [delta for delta in deltas if delta.new.is_blob]
    sizes = await objects.sizes([delta.new.sha for delta in written])
    if objections := oversize({d.path: size for d, size in zip(written, sizes, strict=True)}):
        return objections
    old, new = await together(
        objects.contents([delta.old.sha for delta in deltas], CHANGE_BYTES_MAX),
        objects.contents([delta.new.sha for delta in deltas]),
    )
    files = [
        ChangedFile(delta.path, delta.old.mode, delta.new.mode, before, after)
        for delta, before, after in zip(deltas, old, new, strict=True)
    ]
    return await asyncio.to_thread(screen, files, secrets, story.policy.protected_paths)


def _message(story: Story, secrets: Secrets) -> str:
    """No word of the author's: reviewers read the history."""
    title = one_line(secrets.redact(story.issue.title), 150) or f"Issue {story.issue.number}"
    subject = f"Repair {story.repairs + 1}: {title}" if story.head else title
    if story.conflict_sha:
        subject = f"Merge {story.base_branch} into {story.issue.branch}"
    repair = f"{REPAIR_TRAILER}: {story.repairs + 1}\n" if story.head else ""
    return f"{defuse(subject)}\n\nMachinist-Issue: {story.issue.number}\n{repair}"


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
