"""The agent-runner: one fresh agent in one sandbox for each step, and no answer taken on trust."""

import asyncio
import time
from copy import replace
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast
from weakref import WeakValueDictionary

import msgspec

from machinist_agent_runner import answers, facts, prompt
from machinist_agent_runner.casting import Casting, Part
from machinist_agent_runner.commit import commit_work, start_of
from machinist_agent_runner.executors.contract import Call, Reply
from machinist_events.bus import Bus
from machinist_events.faults import Fault, FaultError
from machinist_events.policy import Environment
from machinist_events.steps import Change, Question, Result, Role
from machinist_events.story import Story
from machinist_events.worker import Order
from machinist_gateway.permit import Allowance
from machinist_git.mirror import Mirrors
from machinist_sandbox.contract import Sandbox, Setup, Source
from machinist_screening.secrets import Secrets
from machinist_screening.text import one_line, plain
from machinist_telemetry.spans import Attributes, entering, span

_AUTHORS = ("implementer", "fixer")
# Judges get the base's dependencies: the head's `setup` is its author's code, and could rewrite
# the files that they are about to read.
_SETUPS: dict[Role, Setup] = {
    "planner": "none",
    "scribe": "files",
    "implementer": "head",
    "fixer": "head",
}


@dataclass(frozen=True)
class Runner:
    bus: Bus
    mirrors: Mirrors
    sandbox: Sandbox
    secrets: Secrets
    casting: Casting
    pages: dict[str, str]
    _pauses: dict[str, tuple[float, Fault]] = field(default_factory=dict)
    _allowances: WeakValueDictionary[str, Allowance] = field(default_factory=WeakValueDictionary)

    async def check(self, environment: Environment) -> None:
        for executor in self.casting.executors.values():
            await executor.check(self.sandbox, environment)

    async def perform(self, order: Order) -> Result:
        role, story = cast(Role, order.step.kind), order.story
        environment = story.policy.environment
        part = self.casting.part(role, story.policy.model)
        self._respect_limits(part, story)
        await part.executor.check(self.sandbox, environment)
        mirror = await self.mirrors.for_story(story, self.bus.blobs)
        start = await start_of(role, story, mirror)
        told = await facts.gather(role, order, start, mirror.objects)
        call = self._call(role, order, part, told)
        opening = self.sandbox.workspace(
            Source(story.issue.repository, mirror.git_dir, start.base_sha, start.sha),
            environment,
            setup=_SETUPS.get(role, "base"),
            read_only=call.read_only,
            is_followed=not call.read_only,  # by the gate
        )
        starting = entering("sandbox start", {"machinist.sandbox": self.sandbox.kind}, opening)
        async with starting as workspace, workspace.collecting() as collect:
            order.provenance.sandbox, order.provenance.image = self.sandbox.kind, workspace.image
            with span(f"invoke_agent {role}", _about(call, part)) as agent:
                reply = await part.executor.run(call, workspace, environment)
                if isinstance(reply.answer, Fault):
                    agent.note({"error.type": reply.answer.kind})
            await self._account(order, part, call, reply)
            answer = self._answer(reply, part, story, call.allowance)
            reading = answers.Reading(role, story, self.secrets)
            if not isinstance(result := reading.result(answer), Change):
                return result
            bundle = await collect()
        head = await commit_work(bundle, start, story, mirror.objects, self.secrets, self.bus.blobs)
        if isinstance(head, Question):
            return head
        if head:
            mirror.mark_held(head.sha)
        return replace(result, head=head)

    def _respect_limits(self, part: Part, story: Story) -> None:
        if story.tokens_spent >= story.policy.tokens_max:
            raise _over_budget(story, story.tokens_spent)
        if pause := self._pauses.get(part.name):
            until, fault = pause
            if (left_s := until - time.monotonic()) > 0:
                raise FaultError(fault.cause, fault.remedy, kind="limit", pause_s=left_s)

    def _call(self, role: Role, order: Order, part: Part, told: dict[str, Any]) -> Call:
        story, schema = order.story, answers.schema(role)
        allowance = Allowance(story.policy.tokens_max - story.tokens_spent)
        return Call(
            run_id=story.run_id,
            role=role,
            round=facts.round_of(role, story),
            prompt=prompt.compose(self.pages, role, told, schema),
            facts=msgspec.json.encode(told),
            schema=schema,
            model=part.model,
            read_only=role not in _AUTHORS,
            timeout_s=part.timeout_s,
            allowance=self._allowances.setdefault(story.run_id, allowance),
            on_activity=partial(self.bus.announce, story.issue.ref, order.step.id),
            redact=self.secrets.redact,
        )

    async def _account(self, order: Order, part: Part, call: Call, reply: Reply) -> None:
        provenance = order.provenance
        provenance.executor, provenance.tokens = part.name, reply.traffic.tokens
        provenance.version = reply.version and self._line(reply.version)
        provenance.model = (model := reply.model or part.model) and self._line(model)
        provenance.refused_hosts = frozendict(
            {self._line(host): key for host, key in reply.traffic.refused.items()}
        )
        provenance.prompt = await self._store(call.prompt)
        provenance.transcript = await self._store(reply.transcript.decode(errors="replace"))

    def _line(self, text: str) -> str:
        return one_line(self.secrets.redact(plain(text)))

    async def _store(self, text: str) -> str:
        redacted = await asyncio.to_thread(lambda: self.secrets.redact(plain(text)))
        return await self.bus.blobs.put(redacted.encode())

    def _answer(self, reply: Reply, part: Part, story: Story, allowance: Allowance) -> bytes:
        if reply.traffic.over_budget:
            raise _over_budget(story, story.policy.tokens_max - allowance.tokens_left)
        if not isinstance(fault := reply.answer, Fault):
            return fault
        if fault.kind == "limit":
            self._pauses[part.name] = (time.monotonic() + fault.pause_s, fault)
        raise FaultError(fault.cause, fault.remedy, kind=fault.kind, pause_s=fault.pause_s)


def _about(call: Call, part: Part) -> Attributes:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": call.role,
        "gen_ai.request.model": part.model,
        "machinist.executor": part.name,
        "machinist.round": call.round,
    }


def _over_budget(story: Story, spent: int) -> FaultError:
    return FaultError(
        f"The issue has used {spent:,} tokens of its budget of {story.policy.tokens_max:,}",
        "Raise limits.tokens_per_issue.",
    )
