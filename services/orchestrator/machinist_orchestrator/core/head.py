"""A verdict belongs to one commit and one set of tests. Change either, and it is history."""

from msgspec.structs import replace

from machinist_events.issue import Revision
from machinist_events.policy import Policy
from machinist_orchestrator.core.state import ROUND_TIMERS, Run


def moved_to(run: Run, head: Revision | None) -> Run:
    return replace(_unverified(run), head=head, conflict_sha=None)


def pushed(run: Run, sha: str | None) -> Run:
    return replace(run, pushed_sha=sha, unsigned=False, reworked=False)


def overtaken(run: Run, tip: Revision | None) -> Run:
    """The branch takes the head's place. What a writer asked of a dropped commit is owed again."""
    run = replace(moved_to(run, tip), rework=run.rework or run.reworked)
    return pushed(run, tip.sha if tip else None)


def under_policy(run: Run, policy: Policy) -> Run:
    if not policy.tests_as(run.policy):
        run = replace(_unverified(run), baseline=None)
    return replace(run, policy=policy)


def _unverified(run: Run) -> Run:
    return replace(
        run.without_timers(ROUND_TIMERS),
        earlier_rounds=run.rounds,
        round=None,
        prose=None,
        steps=tuple(replace(step, status="superseded") for step in run.steps),
    )
