"""The `spec` role. It works before there is an issue or a log, and on a read-only checkout."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from machinist_agent_runner import answers, prompt
from machinist_agent_runner.casting import Part
from machinist_agent_runner.executors.contract import Call
from machinist_events.faults import Fault, FaultError
from machinist_events.policy import Environment
from machinist_gateway.permit import Allowance
from machinist_sandbox.contract import Sandbox, Source
from machinist_screening.secrets import Secrets


@dataclass(frozen=True, kw_only=True)
class Drafter:
    sandbox: Sandbox
    source: Source
    environment: Environment
    part: Part
    pages: Mapping[str, str]
    allowance: Allowance
    secrets: Secrets
    transcript: Path  # of the latest agent
    on_activity: Callable[[str], None]
    run_id: str = field(default_factory=lambda: f"run_{uuid.uuid7().hex}")

    async def draft(self, round: int, facts: Mapping[str, Any]) -> answers.Drafted:
        """One fresh agent's answer. It has the right shape; what it says is not yet checked."""
        executor, redact = self.part.executor, self.secrets.redact
        await executor.check(self.sandbox, self.environment)
        async with self.sandbox.workspace(
            self.source, self.environment, setup="none", read_only=True
        ) as workspace:
            reply = await executor.run(self._call(round, facts), workspace, self.environment)
        self.transcript.write_text(redact(reply.transcript.decode(errors="replace")), "utf-8")
        if isinstance(fault := reply.answer, Fault):
            raise FaultError(redact(fault.cause), fault.remedy, kind=fault.kind)
        return answers.decode_draft(fault)

    def _call(self, round: int, facts: Mapping[str, Any]) -> Call:
        told = {"role": "spec", "round": round, "repository": self.source.repository, **facts}
        schema = answers.schema("spec")
        return Call(
            run_id=self.run_id,
            role="spec",
            round=round,
            prompt=prompt.compose(self.pages, "spec", told, schema),
            facts=msgspec.json.encode(told),
            schema=schema,
            model=self.part.model,
            read_only=True,
            timeout_s=self.part.timeout_s,
            allowance=self.allowance,
            on_activity=self.on_activity,
            redact=self.secrets.redact,
        )
