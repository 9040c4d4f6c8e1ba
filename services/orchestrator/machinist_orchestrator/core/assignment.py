"""Taking an issue on, for the first time or again. Git and GitHub outrank what was recorded."""

from msgspec.structs import replace

from machinist_events.issue import Bookmark, Found, Remark
from machinist_events.schema import Assigned, Recovered
from machinist_events.story import Phase
from machinist_orchestrator.core.head import overtaken, pushed, under_policy
from machinist_orchestrator.core.state import Halt, Run, ask

_GO_ON = "Run or approve it again to go on from what GitHub shows."


def begin(event: Assigned) -> Run:
    found = event.found
    run = Run(
        run_id=event.run_id,
        job=event.job,
        priority=event.priority,
        since_ms=event.at_ms,
        issue=event.issue,
        base_branch=event.base_branch,
        base_sha=event.base_sha,
        policy=event.policy,
        caveats=event.caveats,
        conflict_sha=found.conflict_sha,
        remarks=event.remarks,
        repairs=found.repairs,
        head=found.head,
        pushed_sha=found.head.sha if found.head else None,
        pull=found.pull if found.head else None,
    )
    if isinstance(event, Recovered):
        return _recover(run, event)
    if found.head:
        reason = f"The branch {run.issue.branch} exists, and no record says that it is ours."
        halt = ask("conflict", reason, f"Delete the branch to start afresh. Or: {_GO_ON}")
        return replace(run, halt=halt)
    return replace(run, halt=_rival(found))


def resume(run: Run, event: Assigned) -> Run:
    found, remarks = event.found, _unheard(run, event)
    reworded = _is_reworded(run, event)
    asked_for_more = reworded or _ask_for_more(remarks, run.phase)
    halt = _closed_pull(found) or _lost_branch(run, found)
    if not (run.plan or run.head or remarks):
        halt = halt or _rival(found)
    run = _as_found(under_policy(run, event.policy), found)
    if run.head is None:
        run = replace(
            run,
            plan=None if reworded or run.rework else run.plan,
            baseline=run.baseline if event.base_sha == run.base_sha else None,
        )
    if run.rest and run.rest.cause == "baseline":
        run = replace(run, baseline=None)
    return replace(
        as_job(run, event.job),
        run_id=event.run_id,
        priority=event.priority,
        since_ms=event.at_ms,
        caveats=event.caveats,
        # What was found is true of the branch, and a commit that is not on it may have merged.
        conflict_sha=found.conflict_sha if run.is_pushed else run.conflict_sha,
        repairs=max(run.repairs, found.repairs),
        issue=event.issue,
        base_branch=event.base_branch,
        base_sha=event.base_sha,
        remarks=(*run.remarks, *remarks),
        rework=run.head is not None and (run.rework or asked_for_more),
        rest=None,
        halt=halt,
        allowance_due=True,
    )


def as_job(run: Run, job: str | None) -> Run:
    ended = (run.job,) if run.job and run.job != job else ()
    return replace(run, job=job, earlier_jobs=(*run.earlier_jobs, *ended))


def has_news(run: Run, event: Assigned) -> bool:
    head = event.found.head
    return (
        bool(_unheard(run, event))
        or _is_reworded(run, event)
        or (head.sha if head else None) != run.pushed_sha
        or event.found.pull != run.pull
        or not event.policy.tests_as(run.policy)
        or event.found.conflict_sha is not None
    )


def _unheard(run: Run, event: Assigned) -> tuple[Remark, ...]:
    heard = {(remark.id, remark.body) for remark in run.remarks}
    return tuple(remark for remark in event.remarks if (remark.id, remark.body) not in heard)


def _ask_for_more(remarks: tuple[Remark, ...], phase: Phase) -> bool:
    """A comment on a blocked issue is about the outage. A review is always about the code."""
    return any(remark.in_review or phase != "blocked" for remark in remarks)


def _is_reworded(run: Run, event: Assigned) -> bool:
    return (event.issue.title, event.issue.body) != (run.issue.title, run.issue.body)


def _as_found(run: Run, found: Found) -> Run:
    tip = found.head.sha if found.head else None
    if tip is None and run.pushed_sha:
        return replace(overtaken(run, None), pull=None, plan=None, baseline=None)
    # GitHub would refuse an unsigned commit again.
    is_unusable = found.bundle_expired or (run.unsigned and run.policy.signs_commits)
    if run.head and tip == run.head.sha:
        run = pushed(run, tip)
    elif tip != run.pushed_sha or is_unusable:
        run = overtaken(run, found.head)
    return replace(run, pull=found.pull if tip else None)


def _recover(run: Run, event: Recovered) -> Run:
    repairs = max(run.repairs, event.bookmark.repairs if event.bookmark else 0)
    # Allowances come whole, so the one that was interrupted ends at the next multiple.
    allowance = max(1, event.policy.strikes - 1)
    repairs_max = max(event.policy.strikes - 1, -(-repairs // allowance) * allowance)
    last_heard = event.bookmark.last_heard if event.bookmark else ""
    unheard = tuple(remark for remark in event.remarks if remark.position > last_heard)
    if run.head and event.rested:
        run = replace(run, rework=_ask_for_more(unheard, event.rested))
    elif run.head:
        # Interrupted work goes on as it was. What was said since is news to the next assignment.
        run = replace(run, remarks=tuple(r for r in event.remarks if r.position <= last_heard))
    rival = None if run.head or unheard else _rival(event.found)
    return replace(
        run,
        repairs=repairs,
        repairs_max=repairs_max,
        allowance_due=event.rested is not None,
        halt=_closed_pull(event.found) or _disagreement(run, event.bookmark) or rival,
    )


def _disagreement(run: Run, bookmark: Bookmark | None) -> Halt | None:
    shown = run.pull.number if run.pull else None
    if bookmark is None:
        reason = "The state comment was edited, and its record can no longer be read."
    elif bookmark.branch not in (None, run.issue.branch):
        reason = f"The state comment names the branch {bookmark.branch}, not {run.issue.branch}."
    elif bookmark.branch and run.head is None:
        reason = f"The state comment names the branch {bookmark.branch}, which no longer exists."
    elif bookmark.pull_request not in (None, shown):
        reason = (
            f"The state comment names pull request {bookmark.pull_request}, "
            f"but the branch has {f'pull request {shown}' if shown else 'none'}."
        )
    else:
        return None
    return ask("conflict", reason, _GO_ON)


def _closed_pull(found: Found) -> Halt | None:
    if not (found.head and found.pull and found.pull.closed):
        return None
    return ask(
        "closed",
        f"Pull request {found.pull.number} is closed.",
        "Reopen it to go on, or delete its branch to start afresh. Then run or approve it again.",
    )


def _lost_branch(run: Run, found: Found) -> Halt | None:
    was_closed = any(pull and pull.closed for pull in (run.pull, found.pull))
    if found.head or run.pushed_sha is None or was_closed:
        return None
    reason = f"The branch {run.issue.branch} no longer exists; it was at {run.pushed_sha}."
    return ask("conflict", reason, "Restore it, or leave it to start afresh. " + _GO_ON)


def _rival(found: Found) -> Halt | None:
    if found.rival_url is None:
        return None
    return ask(
        "conflict",
        f"An open pull request already closes this issue: {found.rival_url}",
        "Close it, or say in a comment that a second one is wanted. Then run or approve it again.",
    )
