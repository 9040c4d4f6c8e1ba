"""A verdict belongs to one commit and one set of tests. Change either, and it is history."""

from copy import replace

from machinist_events.issue import Revision
from machinist_events.policy import Policy
from machinist_orchestrator.core.state import Run


def moved_to(run: Run, head: Revision | None) -> Run:
    return replace(
        run,
        head=head,
        earlier_rounds=run.rounds,
        round=None,
        prose=None,
        conflict_sha=None,
        steps=tuple(replace(step, status="superseded") for step in run.steps),
    )


def under_policy(run: Run, policy: Policy) -> Run:
    if not policy.tests_as(run.policy):
        run = replace(moved_to(run, run.head), baseline=None)
    return replace(run, policy=policy)
