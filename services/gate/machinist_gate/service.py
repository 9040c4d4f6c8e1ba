"""The gate: the base commit's commands on a fresh checkout, judged by their exit codes alone."""

import asyncio
from collections.abc import Iterable
from copy import replace
from dataclasses import dataclass

from machinist_events.bus import Bus
from machinist_events.steps import CommandRun, Finding, Tested, Trial
from machinist_events.worker import Order
from machinist_gate.suite import Suite
from machinist_git.mirror import Mirror, Mirrors
from machinist_sandbox.contract import Command, Outcome, Sandbox, Source
from machinist_screening.secrets import Secrets
from machinist_screening.text import cut, one_line, plain

_EXCERPT_BYTES_MAX = 6_000
_PATHS_MAX = 50
_ENDINGS = {"timeout": "it ran out of time", "memory": "it ran out of memory"}


@dataclass(frozen=True)
class Gate:
    bus: Bus
    mirrors: Mirrors
    sandbox: Sandbox
    secrets: Secrets
    timeout_s: float

    async def perform(self, order: Order) -> Tested:
        revision = order.story.revision
        mirror = await self.mirrors.for_story(order.story, self.bus.blobs)
        if order.step.kind == "baseline":
            return Tested(await self._trial(order, mirror, revision.base_sha))
        trial = await self._trial(order, mirror, revision.sha)
        # A red gate is a strike already; the evidence is for a green one that may have been gamed.
        return await self._with_evidence(order, mirror, trial) if trial.passed else Tested(trial)

    async def _with_evidence(self, order: Order, mirror: Mirror, trial: Trial) -> Tested:
        objects, story = mirror.objects, order.story
        base, head = story.revision.base_sha, story.revision.sha
        suite, deltas = Suite(story.policy.test), await objects.deltas(base, head)
        tested = Tested(trial)
        if entries := suite.as_at_base(deltas, await objects.listing(base, deep=True)):
            old = await self._trial(order, mirror, head, await objects.graft(head, entries))
            old = replace(old, paths=_named(entries))
            findings = () if old.passed else (_blocker(old, len(story.rounds)),)
            tested = replace(tested, old_tests=old, findings=findings)
        if entries := suite.as_at_head(deltas):
            new = await self._trial(order, mirror, await objects.graft(base, entries))
            tested = replace(tested, new_tests=replace(new, paths=_named(entries)))
        return tested

    async def _trial(
        self, order: Order, mirror: Mirror, commit: str, after_setup: str | None = None
    ) -> Trial:
        story = order.story
        source = Source(story.issue.repository, mirror.git_dir, story.revision.base_sha, commit)
        environment = story.policy.environment
        self.bus.announce(story.issue.ref, order.step.id, "setting up")
        async with self.sandbox.workspace(
            source, environment, setup="head", read_only=False
        ) as workspace:
            order.provenance.sandbox, order.provenance.image = self.sandbox.kind, workspace.image
            for each in workspace.setup:
                hosts = {*order.provenance.setup_hosts, *each.outcome.traffic.hosts}
                order.provenance.setup_hosts = tuple(sorted(hosts))
                if not (run := await self._record(order, each.command, each.outcome)).passed:
                    return Trial(runs=(run,), setup_failed=True)
            if after_setup:
                await workspace.switch(after_setup)
            runs = []
            for line in story.policy.test:
                self.bus.announce(story.issue.ref, order.step.id, line)
                command = Command(
                    argv=("sh", "-c", line), timeout_s=self.timeout_s, merge_stderr=True
                )
                runs.append(await self._record(order, line, await workspace.run(command)))
            return Trial(runs=tuple(runs))

    async def _record(self, order: Order, command: str, outcome: Outcome) -> CommandRun:
        refused = {self.secrets.redact(host): key for host, key in outcome.traffic.refused.items()}
        order.provenance.refused_hosts |= refused
        notes = [f"refused {host}; `{key}` would allow it" for host, key in refused.items()]
        if ending := _ENDINGS.get(outcome.ended_by):
            notes.append(f"stopped the command: {ending}")
        printed = plain((outcome.stdout + outcome.stderr).decode(errors="replace"))
        output = "\n".join([printed.rstrip(), *(f"[machinist {note}]" for note in notes)])
        output = await asyncio.to_thread(self.secrets.redact, output)
        return CommandRun(
            command=command,
            exit_code=outcome.exit_code,
            excerpt=cut(output.strip(), _EXCERPT_BYTES_MAX, keep="ends"),
            output=await self.bus.blobs.put(output.encode()),
            duration_ms=round(outcome.duration_s * 1000),
        )


def _named(paths: Iterable[str]) -> tuple[str, ...]:
    names = [one_line(path) for path in paths]
    more = [f"and {len(names) - _PATHS_MAX} more"] if len(names) > _PATHS_MAX else []
    return (*names[:_PATHS_MAX], *more)


def _blocker(old_tests: Trial, round: int) -> Finding:
    failure = old_tests.failures[0]
    return Finding(
        id=f"{round}-gate-1",
        raised_by="gate",
        severity="blocker",
        title="The base's tests fail on the new code",
        detail=(
            f"The tests pass only with the change's edits to {', '.join(old_tests.paths)}. With "
            f"those files as they were at the base, `{failure.command}` fails:\n\n"
            f"````\n{failure.excerpt}\n````"
        ),
        path=old_tests.paths[0],
    )
