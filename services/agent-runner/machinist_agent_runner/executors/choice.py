"""The executor that a name in the configuration stands for."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from machinist_agent_runner.executors.claude import ClaudeCode
from machinist_agent_runner.executors.codex import Codex
from machinist_agent_runner.executors.contract import Executor
from machinist_agent_runner.executors.custom import CustomExecutor
from machinist_agent_runner.executors.native import Agent, NativeExecutor
from machinist_events.faults import FaultError

_AGENTS: frozendict[str, type[Agent]] = frozendict(claude=ClaudeCode, codex=Codex)


def make_executor(
    name: str, command: Sequence[str] | None, home: Path, environ: Mapping[str, str]
) -> Executor:
    if command:
        return CustomExecutor(name, command, environ)
    if name not in _AGENTS:
        raise FaultError(
            f"The executor {name!r} has no command.",
            f'Use "claude" or "codex", or set executors.{name}.command.',
        )
    return NativeExecutor(_AGENTS[name], home, environ)
