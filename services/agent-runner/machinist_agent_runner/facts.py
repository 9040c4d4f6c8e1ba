"""What each role is told. Those who judge the change never see its authors' reasoning."""

from typing import Any

from msgspec.structs import asdict

from machinist_agent_runner.commit import Start
from machinist_agent_runner.sections import sections_of
from machinist_config.saved import as_saved
from machinist_events.steps import REVIEWERS, Finding, Role, Trial
from machinist_events.story import Round, Story
from machinist_events.worker import Order
from machinist_git.objects import Objects
from machinist_screening.text import cut, one_line, opening

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_INSTRUCTIONS_BYTES_MAX = 40_000
_DIFF_BYTES_MAX = 200_000


def round_of(role: Role, story: Story) -> int:
    """Repairs so far, counting the current one."""
    return story.repairs + (role == "fixer")


async def gather(role: Role, order: Order, start: Start, objects: Objects) -> dict[str, Any]:
    story, issue, policy = order.story, order.story.issue, order.story.policy
    facts: dict[str, Any] = {
        "role": role,
        "round": round_of(role, story),
        "issue": {
            "number": issue.number,
            "url": issue.url,
            "title": issue.title,
            "body": issue.body,
        },
        "spec": sections_of(issue.body) or None,
        "comments": story.remarks,
        "base_sha": start.base_sha,
        "head_sha": start.sha,
        "conflicts": tuple(map(one_line, start.conflicts)) or None,
        "caveats": story.caveats,
        "setup": policy.environment.setup,
        "test": policy.test,
        "protected_paths": policy.protected_paths,
        "instructions": await _instructions(objects, story.base_sha),
        "baseline": _trial(story.baseline),
        "acceptance_criteria": story.plan.acceptance_criteria if story.plan else None,
    }
    if role not in (*REVIEWERS, "challenger"):
        facts["questions_asked"] = story.questions
        facts["plan"] = story.plan.plan if story.plan else None
        facts["summaries"] = story.summaries
    if story.head:
        facts |= _verification(role, story)
        diff = await objects.diff(story.head.base_sha, story.head.sha, _DIFF_BYTES_MAX)
        facts["diff"] = opening(*diff)
    if (fault := order.step.fault) and fault.kind == "transient":
        facts["previous_attempt"] = fault.cause
    return {name: value for name, value in facts.items() if value is not None}


def _verification(role: Role, story: Story) -> dict[str, Any]:
    facts: dict[str, Any] = {"earlier_rounds": [_round(each) for each in story.earlier_rounds]}
    if role in REVIEWERS:
        return facts  # so that each judges the commit alone
    current = story.round or Round(number=0, sha="")
    findings = current.blockers if role == "fixer" else current.findings
    facts["findings"] = [_finding(current, each) for each in findings]
    facts["failing_checks"] = current.failed_checks
    if gate := current.gate:
        facts["gate"] = _trial(gate.trial)
        facts["old_tests_on_new_code"] = _trial(gate.old_tests)
        facts["new_tests_on_old_code"] = _trial(gate.new_tests)
    return facts


def _round(earlier: Round) -> dict[str, Any]:
    return {
        "number": earlier.number,
        "commit": earlier.sha,
        "gate_passed": earlier.gate.trial.passed if earlier.gate else None,
        "findings": [_finding(earlier, each) for each in earlier.findings],
    }


def _finding(raised_in: Round, finding: Finding) -> dict[str, Any]:
    verdict = raised_in.verdict_on(finding)
    ruling = {"verdict": verdict.verdict, "verdict_reason": verdict.reason} if verdict else {}
    return asdict(finding) | ruling


def _trial(trial: Trial | None) -> dict[str, Any] | None:
    if trial is None:
        return None
    failures = [
        {"command": run.command, "exit_code": run.exit_code, "output": run.excerpt}
        for run in trial.failures
    ]
    return {"passed": trial.passed, "failures": failures} | (
        {"files": trial.paths} if trial.paths else {}
    )


async def _instructions(objects: Objects, base_sha: str) -> str:
    files = await objects.contents([f"{base_sha}:{name}" for name in _INSTRUCTION_FILES])
    distinct = dict.fromkeys(as_saved(data, "replace").strip() for data in files)
    return cut("\n\n".join(distinct).strip(), _INSTRUCTIONS_BYTES_MAX)
