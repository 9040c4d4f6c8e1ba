"""The one way in. A command, a label, a review and the API all end here, and so in the log."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from msgspec.structs import replace

from machinist_events.bus import Bus
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.policy import Policy
from machinist_events.schema import ApprovalNoted, Assigned, Refused
from machinist_events.story import Story
from machinist_github.errors import GitHubError
from machinist_intake.admission import Admission, Request
from machinist_intake.approval import Approved, RefusedError, verify
from machinist_telemetry.context import Anchor, Scope
from machinist_telemetry.spans import span

type Preflight = Callable[[Policy], Awaitable[None]]


def new_job() -> str:
    return f"job_{secrets.token_hex(12)}"


@dataclass(frozen=True)
class Reception:
    bus: Bus
    admission: Admission
    _turns: WeakValueDictionary[IssueRef, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    async def admit(
        self, request: Request, preflight: Preflight | None = None, approved: Approved | None = None
    ) -> Story | None:
        """Returns once the outcome is in the log; None if the trigger's label is not on."""
        async with self._turns.setdefault(request.issue, asyncio.Lock()):
            with Scope("intake") as scope, span("admit"):
                story, run_id = await self._admit(request, preflight, approved)
                if story and story.run_id == run_id:  # or it belongs to no assignment
                    scope.anchor = Anchor.of(story.run_id)
                return story

    async def _admit(
        self, request: Request, preflight: Preflight | None, approved: Approved | None
    ) -> tuple[Story | None, str | None]:
        issue, desk = request.issue, self.bus.desk
        try:
            if request.trigger:
                repository = self.admission.github.repository(issue.repository)
                if not (approved := await verify(repository, issue.number, request.trigger)):
                    return None, None
            run_id = await self._take_on(request, approved, preflight)
        except RefusedError as error:
            refused = Refused(actor=error.actor, approval=error.approval, why=str(error))
            await desk.tell("intake", issue, refused)
            raise
        if approved and approved.approval:  # in case it assigned nothing
            noted = ApprovalNoted(actor=approved.actor, approval=approved.approval)
            await desk.tell("intake", issue, noted)
        return await desk.recall("intake", issue), run_id

    async def _take_on(
        self, request: Request, approved: Approved | None, preflight: Preflight | None
    ) -> str | None:
        """Returns the run that the orchestrator was asked to begin or to go on with."""
        issue = request.issue
        story = await self.bus.desk.recall("intake", issue)
        if request.job and story and not story.rest and await self._is_in_hand(story):
            return None
        try:
            event = await self.admission.consider(request, story, approved)
            if isinstance(event, Assigned) and story and await self._has_expired(story):
                event = replace(event, found=replace(event.found, bundle_expired=True))
            if preflight:
                await preflight(event.policy)
            await self.bus.desk.tell("intake", issue, event)  # which refuses one that is too large
        except FaultError as error:
            # Our own trouble with GitHub is no answer to a person: their label stays, for later.
            is_final = error.fault.kind == "permanent" and not isinstance(error, GitHubError)
            if not (is_final and approved and approved.approval):
                raise
            remedy = f"{error.fault.remedy} Then add {approved.approval.label} again."
            raise RefusedError(
                approved.actor, approved.approval, error.fault.cause, remedy
            ) from error
        return event.run_id if isinstance(event, Assigned) else story.run_id if story else None

    async def _has_expired(self, story: Story) -> bool:
        """Whether the only copy of an unpushed head was a blob that is no longer kept."""
        head = story.revision
        if head.bundle is None or head.sha == story.pushed_sha:
            return False
        return not await self.bus.blobs.is_whole(head.bundle)

    async def _is_in_hand(self, story: Story) -> bool:
        """Whether it has a job already, or a `run` that is alive."""
        issue = story.issue.ref
        return story.job is not None or await self.bus.desk_of(issue).is_attended(issue)
