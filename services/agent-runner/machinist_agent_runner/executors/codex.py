"""Codex, headless. It loads no configuration, hooks, rules, skills or AGENTS.md from anywhere."""

import json
from typing import Any

from machinist_agent_runner.executors.builds import Package, Product
from machinist_agent_runner.executors.ending import report
from machinist_agent_runner.executors.native import Agent
from machinist_agent_runner.executors.schemas import strict
from machinist_gateway.inference import PREFIXES
from machinist_sandbox.contract import Platform

_SCHEMA_FILE = "schema.json"
# As settings and not `--disable`, which fails on a name that the installed version does not know.
_FEATURES_OFF = (
    *("apps", "hooks", "plugins", "goals", "image_generation"),
    *("enable_request_compression", "unbounded_connection_retries"),
)
_SETTINGS = frozendict(
    {
        "analytics.enabled": False,
        "feedback.enabled": False,
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "approval_policy": "never",
        "agents.enabled": False,
        "allow_login_shell": False,  # A profile would reset the image's PATH.
        "project_doc_max_bytes": 0,
        "skills.include_instructions": False,
        "shell_environment_policy.exclude": ["OPENAI_API_KEY"],
        "model_provider": "gateway",
        "model_providers.gateway.name": "Machinist's gateway",
        "model_providers.gateway.env_key": "OPENAI_API_KEY",
        "model_providers.gateway.wire_api": "responses",
        # Enough to ride out a blip. Longer waits are the orchestrator's, which frees the slot.
        "model_providers.gateway.request_max_retries": 1,
        "model_providers.gateway.stream_max_retries": 1,
        **{f"features.{name}": False for name in _FEATURES_OFF},
    }
)


def _package(platform: Platform, version: str) -> Package:
    system = f"linux-{platform.machine}"
    cpu = "x86_64" if platform.machine == "x64" else "aarch64"
    binary = f"vendor/{cpu}-unknown-linux-musl/bin/codex"
    return Package(f"@openai/codex-{system}", f"@openai/codex@{version}-{system}", binary)


class Codex(Agent):
    product = Product(
        title="Codex",
        command="codex",
        version_pattern="codex-cli VERSION",
        wrapper="@openai/codex",
        package=_package,
        wheel_binary=("codex_cli_bin", "bin/codex"),
        manifest="codex-package.json",
    )
    vendor = "openai"
    shell = "sh"
    _last_message = ""

    def arguments(self) -> list[str]:
        base_url = self.workspace.gateway_url + PREFIXES["openai"]
        settings = _SETTINGS | {"model_providers.gateway.base_url": base_url}
        return [
            *("exec", "--json", "--ephemeral", "--skip-git-repo-check"),
            # Codex's own sandbox cannot start inside ours.
            *("--sandbox", "danger-full-access"),
            *("--output-schema", f"{self.workspace.exchange}/{_SCHEMA_FILE}"),
            *("--ignore-user-config", "--ignore-rules"),
            *(f"--config={name}={json.dumps(value)}" for name, value in settings.items()),
            *([f"--model={self.call.model}"] if self.call.model else []),
            "-",
        ]

    def env(self) -> dict[str, str]:
        # Not the home folder, which the repository's `setup` can write.
        return {"CODEX_HOME": self.workspace.exchange}

    def files(self) -> dict[str, bytes]:
        return {_SCHEMA_FILE: json.dumps(strict(self.call.schema)).encode()}

    def see(self, event: dict[str, Any]) -> None:
        # An `error` event may be a mere warning; only the end of the turn decides.
        match event:
            case {"type": "item.started", "item": {"command": str(command)}}:
                report(self.call, f"$ {command}")
            case {"type": "item.completed", "item": {"changes": [{"path": str(path)}, *_]}}:
                report(self.call, f"edit {path}")
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._last_message = text
                report(self.call, "answering" if text.startswith("{") else text)
            case {"type": "turn.completed"}:
                self.is_over = True
                self.answer = self._last_message.encode()
            case {"type": "turn.failed", "error": error}:
                self.is_over = True
                self.complaint = str(error.get("message") if isinstance(error, dict) else error)
