"""The pipeline: given a working issue, what should be happening now?

    planner ∥ baseline → implementer → reviewers ∥ gate ∥ checks → challenger → scribe → ready
                                            ▲                          │
                                            └──── fixer ◀── strike ────┘

The answer is a wish, and takes no notice of what is already under way. `decide` compares the two.
"""

from msgspec import Struct

from machinist_events import schema as ev
from machinist_events.issue import Revision
from machinist_events.steps import REVIEWERS, StepKind, Trial
from machinist_events.story import Round
from machinist_orchestrator.core.state import ROUND_TIMERS, Halt, Run, ask, block

_CANNOT_START = (126, 127)  # the shell's "not executable" and "not found"


class Work(Struct, frozen=True):
    steps: dict[StepKind, str] = {}  # each with its reason
    waits: dict[str, tuple[int, str]] = {}  # timer: its delay in milliseconds, and its reason


type Wish = Work | Halt | ev.Decision


def wish(run: Run) -> Wish:
    if run.allowance_due:
        return _allowance(run)
    if run.halt:
        return run.halt
    if not run.has_slot:
        return Work()
    if run.baseline and (unfit := _unfit(run.baseline)):
        return unfit
    if steps := _groundwork(run):
        return Work(steps)
    if run.head is None:
        tests = "pass" if run.baseline and run.baseline.passed else "already fail"
        return Work({"implementer": f"The plan is made, and the base's tests {tests}."})
    if run.rework:
        return _repair(run, "what a writer has asked for", "strikes")
    if run.conflict_sha:
        return _repair(run, f"a conflict with {run.base_branch}", "conflict")
    if run.round is None:
        return _next_round(run, run.head)
    if run.round.outcome == "open":
        return _verification(run, run.round)
    if run.round.outcome == "struck":
        return _repair(run, f"{_grounds(run.round)} in round {run.round.number}", "strikes")
    if steps := _publication(run, run.round):
        return Work(steps)
    if run.prose is None:
        return Work({"scribe": "The head has passed, and needs its description."})
    return Work({"ready": "The description is written."})


def _allowance(run: Run) -> ev.AllowanceGranted:
    repairs = run.policy.strikes - 1
    if run.rounds or run.needs_repair:
        repairs = max(1, repairs)  # a person who assigns the issue again wants something done
    reason = f"The assignment allows {_count(repairs, 'repair')} before a person is asked."
    return ev.AllowanceGranted(repairs_max=run.repairs + repairs, reason=reason)


def _groundwork(run: Run) -> dict[StepKind, str]:
    steps: dict[StepKind, str] = {}
    if run.plan is None and run.head is None:
        steps["planner"] = "The issue needs a plan."
    if run.baseline is None:
        steps["baseline"] = "The base's setup and tests must be known to run."
    return steps


def _unfit(baseline: Trial) -> Halt | None:
    for run in baseline.runs:
        if baseline.setup_failed and not run.passed:
            reason = f"The setup command `{run.command}` fails on the base commit."
        elif run.exit_code in _CANNOT_START:
            reason = f"The test command `{run.command}` cannot start on the base commit."
        else:
            continue
        return block(
            "baseline",
            f"{reason}\n{run.excerpt}".strip(),
            "Correct `setup`, `test` or `image` in .machinist.toml, then run or approve it again.",
        )
    return None


def _next_round(run: Run, head: Revision) -> ev.RoundOpened:
    sha = head.sha
    if sha in [earlier.sha for earlier in run.earlier_rounds]:
        reason = f"Commit {sha[:7]} is unchanged, and is verified again."
    elif head.bundle is None:
        reason = f"The branch is at {sha[:7]}, for which the log holds no verdict."
    else:
        reason = f"Commit {sha[:7]} is new, and a verdict belongs to one commit."
    return ev.RoundOpened(round=len(run.earlier_rounds) + 1, sha=sha, reason=reason)


def _verification(run: Run, current: Round) -> Wish:
    reason = f"Round {current.number} needs four independent reviews and the tests."
    steps: dict[StepKind, str] = {each: reason for each in REVIEWERS if each not in current.reviews}
    if current.gate is None:
        steps["gate"] = reason
    if not steps and current.verdicts is None and (findings := current.findings):
        steps["challenger"] = f"{_count(len(findings), 'finding')} must face a challenge."
    steps |= _publication(run, current)
    waits = _grace(run, current)
    if steps:
        return Work(steps, waits)
    running = [check.name for check in current.checks or () if check.status == "running"]
    if run.is_pushed and (running or current.checks is None):
        deadline = _timer(run, current, "deadline")
        if deadline in run.elapsed:
            return _overdue(running)
        waits[deadline] = (run.policy.checks_timeout_ms, "GitHub's checks, if any, must finish.")
    return Work(waits=waits) if waits else _judgement(run, current)


def _publication(run: Run, current: Round) -> dict[StepKind, str]:
    if run.is_pushed:
        return {} if run.pull else {"open": "The branch has no pull request yet."}
    if not run.policy.push_starts_ci:
        return {"push": f"Commit {current.sha[:7]} is not on GitHub yet."}
    security = "reviewer.security"
    if security in current.reviews and all(f.raised_by != security for f in current.blockers):
        return {"push": "The commit has passed the security review, so it may start CI."}
    return {}


def _grace(run: Run, current: Round) -> dict[str, tuple[int, str]]:
    if not (run.policy.expects_checks and run.is_pushed and run.pull):
        return {}
    timer = _timer(run, current, "grace")
    all_started = current.checks and all(c.status != "not-started" for c in current.checks)
    if all_started or timer in run.elapsed:
        return {}
    return {timer: (run.policy.checks_grace_ms, "GitHub's checks get time to start.")}


def _timer(run: Run, current: Round, purpose: str) -> str:
    """A round can outlast an assignment, whose timer must not be taken for the next one's."""
    return f"{ROUND_TIMERS}{purpose}-{current.number}-{run.run_id}"


def _overdue(running: list[str]) -> Halt:
    what = f"did not finish in time: {', '.join(running)}" if running else "could not be read"
    return block(
        "checks",
        f"GitHub's checks {what}.",
        "See to them or raise limits.checks_timeout, then run or approve it again.",
    )


def _judgement(run: Run, current: Round) -> ev.Decision:
    if grounds := _grounds(current):
        strike = max(1, run.policy.strikes - (run.repairs_max - run.repairs))
        reason = f"Strike {strike} of {run.policy.strikes}: {grounds}."
        return ev.RoundStruck(round=current.number, reason=reason)
    reason = f"Round {current.number} passes: the gate is green, and no blocker stands."
    return ev.RoundPassed(round=current.number, reason=reason)


def _grounds(current: Round) -> str:
    grounds = []
    if blockers := current.blockers:
        grounds.append(_count(len(blockers), "standing blocker"))
    if not (current.gate and current.gate.trial.passed):
        grounds.append("a failing gate")
    if failed := current.failed_checks:
        grounds.append(_count(len(failed), "failing check"))
    return " and ".join(grounds)


def _repair(run: Run, grounds: str, cause: ev.Cause) -> Wish:
    if run.repairs < run.repairs_max:
        return Work({"fixer": f"Repair {run.repairs + 1} takes on {grounds}."})
    return ask(
        cause,
        f"After {_count(run.repairs, 'repair')}, none is left for {grounds}.",
        "Push a fix or say in a comment what to do, then run or approve it again.",
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
