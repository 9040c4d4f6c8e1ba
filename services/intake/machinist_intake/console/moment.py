"""An issue as it stood after one event of its log: what each of its pages is drawn from."""

from dataclasses import dataclass

from machinist_events import schema as ev
from machinist_events.issue import IssueRef
from machinist_events.status import Status
from machinist_events.steps import Finding, Verdict
from machinist_events.story import Story
from machinist_events.timeline import headline
from machinist_events.usage import Tokens
from machinist_intake.catalog import state_of


@dataclass(frozen=True)
class Moment:
    issue: IssueRef
    events: list[ev.Event]  # all of them, also those after `at`
    first: int  # the first assignment; refusals may come before it
    at: int
    pinned: int | None  # `at`, if later events follow it
    story: Story
    status: Status

    @property
    def state(self) -> str:
        return state_of(self.status)

    @property
    def tokens(self) -> Tokens:
        return sum(self.status.tokens.values(), Tokens())

    @property
    def closing(self) -> ev.Closed | None:
        closings = (each for each in self.events[self.at - 1 :: -1] if isinstance(each, ev.Closed))
        return next(closings, None) if self.state == "closed" else None

    def finding_of(self, verdict: Verdict) -> Finding | None:
        rounds = (each for each in self.story.rounds if verdict in (each.verdicts or ()))
        return next((f for each in rounds for f in each.findings if f.id == verdict.id), None)

    def caption(self, event: ev.Event) -> tuple[str, str]:
        """What happened, and why or to what."""
        name = headline(event) or str(event.__struct_config__.tag).replace(".", " ")
        match event:
            case ev.Decided(reason=detail) | ev.Refused(why=detail):
                return name, detail
            case ev.StepFailed():
                return name, f"{event.step}: {event.fault}"
            case ev.Report(step=detail) | ev.Cancelled(actor=detail):
                return name, detail
            case ev.Closed(what=what, merged_by=who):
                return (
                    name,
                    f"The {what} was merged by {who}." if who else f"The {what} was closed.",
                )
        return name, ""
