"""What the runner asks of an agent program. It validates the answer itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from machinist_events.faults import Fault
from machinist_events.policy import Environment
from machinist_gateway.permit import Allowance, Traffic
from machinist_sandbox.contract import Sandbox, Workspace


@dataclass(frozen=True, kw_only=True)
class Call:
    run_id: str
    role: str
    round: int
    prompt: str
    facts: bytes  # JSON, for `MACHINIST_INPUT`
    schema: Mapping[str, Any]  # as `msgspec.json.schema` gives it, with the root inlined
    model: str | None
    read_only: bool
    timeout_s: float
    allowance: Allowance
    on_activity: Callable[[str], None]  # a few words on what the agent is doing
    redact: Callable[[str], str]  # for the agent's words, before any cut can disguise a secret


@dataclass(frozen=True, kw_only=True)
class Reply:
    answer: bytes | Fault  # JSON that nobody has checked yet, or why there is none
    transcript: bytes
    traffic: Traffic
    version: str | None
    model: str | None


class Executor(Protocol):
    async def check(self, sandbox: Sandbox, environment: Environment) -> None:
        """Raise `FaultError` unless the program and its key are there. Cheap when repeated."""

    async def run(self, call: Call, workspace: Workspace, environment: Environment) -> Reply:
        """Run one fresh agent to its end. `check` has passed for this environment."""
