"""Which program and model play each role. It follows today's settings, not the log."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from machinist_agent_runner.executors.choice import make_executor
from machinist_agent_runner.executors.contract import Executor
from machinist_config.settings import Agent, Settings, executor_of
from machinist_events.steps import ROLES, Role

_TIMEOUT_S = 7200


@dataclass(frozen=True)
class Part:
    name: str
    executor: Executor
    model: str | None
    timeout_s: float


class Casting:
    def __init__(
        self, settings: Settings, home: Path, roles: Sequence[Role | Literal["spec"]] = ROLES
    ) -> None:
        self._settings = settings
        self.executors = {
            name: make_executor(name, self._command(name), home, os.environ)
            for name in dict.fromkeys(executor_of(settings, role) for role in roles)
        }

    def part(self, role: Role | Literal["spec"], run_model: str | None) -> Part:
        own, default = self._settings.roles.get(role, Agent()), self._settings.commands.foreman
        name = executor_of(self._settings, role)
        # The run's model is the default executor's, and would mean nothing to another vendor.
        is_default = name == executor_of(self._settings, None)
        model = own.model or ((run_model or default.model) if is_default else None)
        return Part(name, self.executors[name], model, own.timeout or default.timeout or _TIMEOUT_S)

    def _command(self, name: str) -> tuple[str, ...] | None:
        custom = self._settings.executors.get(name)
        return custom.command if custom else None
