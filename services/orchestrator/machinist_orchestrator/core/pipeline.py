"""The pipeline: given a working issue, what should be happening now?

    planner ∥ baseline → implementer → reviewers ∥ gate ∥ checks → challenger → scribe → ready
                                            ▲                          │
                                            └──── fixer ◀── strike ────┘

The answer is a wish, and takes no notice of what is already under way. `decide` compares the two.
"""

from msgspec import Struct

from machinist_events import schema as ev
from machinist_events.steps import REVIEWERS, StepKind, Trial
from machinist_events.story import Round
from machinist_orchestrator.core.state import Halt, Run, ask, block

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
        return Work({"fixer": "A writer has asked for more since the issue last rested."})
    if run.round is None:
        return _next_round(run, run.head.sha)
    if run.round.outcome == "open":
        return _verification(run, run.round)
    if run.round.outcome == "struck":
        return _repair(run, run.round)
    if run.prose is None:
        return Work({"scribe": "The head has passed, and needs its description."})
    return Work({"ready": "The description is written."})


def _allowance(run: Run) -> ev.AllowanceGranted:
    repairs = run.policy.strikes - 1
    if run.rounds or run.rework:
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
    for run in baseline.failures:
        if baseline.setup_failed:
            reason = f"The setup command `{run.command}` fails on the base commit."
        elif run.exit_code in _CANNOT_START:
            reason = f"The test command `{run.command}` cannot start on the base commit."
        else:
            continue
        return block(
            "baseline",
            f"{reason}\n{run.excerpt}".strip(),
            "Correct `setup`, `test` or `image` in .machinist.toml, then assign the issue again.",
        )
    return None


def _next_round(run: Run, sha: str) -> ev.RoundOpened:
    if any(earlier.sha == sha for earlier in run.earlier_rounds):
        reason = f"Commit {sha[:7]} is unchanged, and is verified again."
    elif run.head and run.head.bundle is None:
        reason = f"The branch is at {sha[:7]}, for which the log holds no verdict."
    else:
        reason = f"Commit {sha[:7]} is new, and a verdict belongs to one commit."
    return ev.RoundOpened(round=len(run.earlier_rounds) + 1, sha=sha, reason=reason)


def _verification(run: Run, current: Round) -> Wish:
    steps: dict[StepKind, str] = {}
    reason = f"Round {current.number} needs four independent reviews and the tests."
    steps |= {reviewer: reason for reviewer in REVIEWERS if reviewer not in current.reviews}
    if current.gate is None:
        steps["gate"] = reason
    if not steps and current.findings and current.verdicts is None:
        steps["challenger"] = f"{_count(len(current.findings), 'finding')} must face a challenge."
    steps |= _publication(run, current)
    waits = _awaited_checks(run, current)
    if isinstance(waits, Halt):
        return Work(steps) if steps else waits
    return Work(steps, waits) if steps or waits else _judgement(run, current)


def _publication(run: Run, current: Round) -> dict[StepKind, str]:
    if run.is_pushed:
        return {} if run.pull else {"open": "The branch has no pull request yet."}
    if not run.policy.push_starts_ci:
        return {"push": f"Commit {current.sha[:7]} is not on GitHub yet."}
    security = "reviewer.security"
    if security in current.reviews and all(f.raised_by != security for f in current.blockers):
        return {"push": "The commit has passed the security review, so it may start CI."}
    return {}


def _awaited_checks(run: Run, current: Round) -> dict[str, tuple[int, str]] | Halt:
    if not (run.policy.expects_checks and run.is_pushed and run.pull):
        return {}
    grace, deadline = f"checks-grace-{current.number}", f"checks-deadline-{current.number}"
    if running := [check.name for check in current.checks if check.status == "running"]:
        if deadline not in run.elapsed:
            return {deadline: (run.policy.checks_timeout_ms, "GitHub's checks are running.")}
        return block(
            "checks",
            f"These checks did not finish in time: {', '.join(running)}.",
            "Run them again or raise limits.checks_timeout, then assign the issue again.",
        )
    all_started = current.checks and all(c.status != "not-started" for c in current.checks)
    if all_started or grace in run.elapsed:
        return {}
    return {grace: (run.policy.checks_grace_ms, "GitHub's checks get time to start.")}


def _judgement(run: Run, current: Round) -> ev.Decision:
    if grounds := _grounds(current):
        strike = max(1, run.policy.strikes - (run.repairs_max - run.repairs))
        reason = f"Strike {strike} of {run.policy.strikes}: {grounds}."
        return ev.RoundStruck(round=current.number, reason=reason)
    reason = f"Round {current.number} passes: the gate is green, and no blocker stands."
    return ev.RoundPassed(round=current.number, reason=reason)


def _grounds(current: Round) -> str:
    grounds = []
    if current.blockers:
        grounds.append(_count(len(current.blockers), "standing blocker"))
    if not (current.gate and current.gate.trial.passed):
        grounds.append("a failing gate")
    if current.failed_checks:
        grounds.append(_count(len(current.failed_checks), "failing check"))
    return " and ".join(grounds)


def _repair(run: Run, struck: Round) -> Wish:
    if run.repairs < run.repairs_max:
        return Work({"fixer": f"Repair {run.repairs + 1} takes on {_grounds(struck)}."})
    return ask(
        "strikes",
        f"After {_count(run.repairs, 'repair')}, round {struck.number} has {_grounds(struck)}.",
        "Push a fix or say in a comment what to do, then assign the issue again.",
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
