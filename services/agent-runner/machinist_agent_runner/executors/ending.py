"""How an agent's run is told: as it goes, and when it ends without an answer."""

from machinist_agent_runner.executors.contract import Call
from machinist_events.faults import Fault
from machinist_sandbox.contract import Outcome
from machinist_screening.text import one_line, plain

_ACTIVITY_BYTES_MAX = 100
_DETAIL_LENGTH_MAX = 600
_READ_LENGTH_MAX = 20_000  # so far past both that a secret cut here is not shown


def report(call: Call, activity: str) -> None:
    if line := one_line(call.redact(plain(activity[:_READ_LENGTH_MAX])), _ACTIVITY_BYTES_MAX):
        call.on_activity(line)


def role_env(call: Call) -> dict[str, str]:
    return {
        "MACHINIST_RUN_ID": call.run_id,
        "MACHINIST_ROLE": call.role,
        "MACHINIST_ROUND": str(call.round),
    }


def transcript(outcome: Outcome) -> bytes:
    if not outcome.stderr:
        return outcome.stdout
    return outcome.stdout + b"\n--- standard error ---\n" + outcome.stderr


def judge(call: Call, outcome: Outcome, answer: bytes | None, complaint: str = "") -> bytes | Fault:
    """The answer, if the agent gave one and ended well. `complaint` is the error it reported."""
    ended_well = outcome.ended_by == "grace" or (outcome.ended_by, outcome.exit_code) == ("exit", 0)
    if ended_well and answer and answer.strip():
        return answer
    if outcome.ended_by == "budget" or outcome.traffic.over_budget:
        cause = f"The {call.role} agent was stopped because the issue has used up its tokens."
        return Fault("permanent", cause, "Raise limits.tokens_per_issue.")
    if outcome.traffic.model_fault and outcome.ended_by != "memory":
        return outcome.traffic.model_fault
    what, remedy = _what_happened(call, outcome, complaint)
    detail = f"{outcome.stderr.decode(errors='replace')}\n{complaint}".strip()
    detail = call.redact(plain(detail[-_READ_LENGTH_MAX:]))
    if len(detail) > _DETAIL_LENGTH_MAX:
        detail = "…" + detail[-_DETAIL_LENGTH_MAX:]
    ending = f": {' '.join(detail.split())}" if detail else "."
    return Fault("transient", f"The {call.role} agent {what}{ending}", remedy)


def _what_happened(call: Call, outcome: Outcome, complaint: str) -> tuple[str, str]:
    look = "Its transcript has the details."
    if outcome.ended_by == "timeout":
        return f"timed out after {call.timeout_s:g}s", "Raise its timeout, or split the issue."
    if outcome.ended_by == "memory":
        return "ran out of memory", "Raise sandbox.memory_mb."
    if complaint:
        return "reported an error", look
    if outcome.exit_code:
        return f"exited with code {outcome.exit_code}", look
    return "ended without an answer", look
