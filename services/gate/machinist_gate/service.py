"""The gate: the base commit's commands on a fresh checkout, judged by their exit codes alone."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from copy import replace
from dataclasses import dataclass

from machinist_events.bus import Bus
from machinist_events.steps import CommandRun, Finding, Tested, Trial
from machinist_events.worker import Order
from machinist_gate.suite import Suite
from machinist_git.mirror import Mirror, Mirrors
from machinist_git.objects import Entry
from machinist_sandbox.contract import Command, Outcome, Sandbox, Source, Workspace
from machinist_screening.secrets import Secrets
from machinist_screening.text import cut, one_line, plain
from machinist_telemetry.spans import entering, span

_EXCERPT_BYTES_MAX = 6_000
_EXCERPTS_BYTES_MAX = 100_000  # of one trial, so that three fit one commit to the log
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
        story, revision = order.story, order.story.revision
        mirror = await self.mirrors.for_story(story, self.bus.blobs)
        is_baseline = order.step.kind == "baseline"
        commit = revision.base_sha if is_baseline else revision.sha
        async with self._set_up(order, mirror, commit) as workspace:
            trial = await self._trial(order, workspace, "base" if is_baseline else "head")
            altered = workspace.altered
        # A red gate is a strike already; the evidence is for a green one that may have been gamed.
        if is_baseline or not trial.passed:
            return Tested(trial)
        suite = await Suite.read(mirror.objects, story.policy.test, revision.base_sha, commit)
        old = await self._old_tests(order, mirror, suite.as_at_base(), suite.tampered(altered))
        new = await self._new_tests(order, mirror, suite.as_at_head())
        findings = (_blocker(old, len(story.rounds)),) if old and not old.passed else ()
        return Tested(trial, old, new, findings)

    async def _old_tests(
        self, order: Order, mirror: Mirror, entries: dict[str, Entry], tampered: Sequence[str]
    ) -> Trial | None:
        if not (entries or tampered):
            return None
        head = order.story.revision.sha
        async with self._set_up(order, mirror, head) as workspace:
            if tampered:
                await workspace.revert(tampered)
            await workspace.switch(await mirror.objects.graft(head, entries))
            trial = await self._trial(order, workspace, "old-tests")
        return replace(trial, paths=self._named([*entries, *tampered]))

    async def _new_tests(
        self, order: Order, mirror: Mirror, entries: dict[str, Entry]
    ) -> Trial | None:
        if not entries:
            return None
        commit = await mirror.objects.graft(order.story.revision.base_sha, entries)
        async with self._set_up(order, mirror, commit) as workspace:
            trial = await self._trial(order, workspace, "new-tests")
        return replace(trial, paths=self._named(entries))

    def _set_up(
        self, order: Order, mirror: Mirror, commit: str
    ) -> AbstractAsyncContextManager[Workspace]:
        story = order.story
        self.bus.announce(story.issue.ref, order.step.id, "setting up")
        source = Source(story.issue.repository, mirror.git_dir, story.revision.base_sha, commit)
        environment = story.policy.environment
        is_followed = order.step.kind == "baseline"  # by the implementer
        opening = self.sandbox.workspace(
            source, environment, setup="head", read_only=False, is_followed=is_followed
        )
        return entering("sandbox start", {"machinist.sandbox": self.sandbox.kind}, opening)

    async def _trial(self, order: Order, workspace: Workspace, name: str) -> Trial:
        task = {"cicd.pipeline.task.name": name, "cicd.pipeline.task.type": "test"}
        with span(f"gate {name}", task) as testing:
            trial = await self._test(order, workspace)
            result = "success" if trial.passed else "failure"
            testing.note({"cicd.pipeline.task.run.result": result})
        return trial

    async def _test(self, order: Order, workspace: Workspace) -> Trial:
        order.provenance.sandbox, order.provenance.image = self.sandbox.kind, workspace.image
        for each in workspace.setup:
            hosts = map(self.secrets.redact, each.outcome.traffic.hosts)
            order.provenance.setup_hosts = tuple(sorted({*order.provenance.setup_hosts, *hosts}))
            if not (run := await self._record(order, each.command, each.outcome)).passed:
                return Trial(runs=(run,), setup_failed=True)
        runs = []
        for line in order.story.policy.test:
            self.bus.announce(order.story.issue.ref, order.step.id, line)
            command = Command(argv=("sh", "-c", line), timeout_s=self.timeout_s, merge_stderr=True)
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
        share_bytes = min(_EXCERPT_BYTES_MAX, _EXCERPTS_BYTES_MAX // len(order.story.policy.test))
        return CommandRun(
            command=command,
            exit_code=outcome.exit_code,
            excerpt=cut(output.strip(), share_bytes, keep="ends"),
            output=await self.bus.blobs.put(output.encode()),
            duration_ms=round(outcome.duration_s * 1000),
        )

    def _named(self, paths: Iterable[str]) -> tuple[str, ...]:
        names = list(dict.fromkeys(paths))
        more = [f"and {len(names) - _PATHS_MAX} more"] if len(names) > _PATHS_MAX else []
        return (*(one_line(self.secrets.redact(plain(n))) for n in names[:_PATHS_MAX]), *more)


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
