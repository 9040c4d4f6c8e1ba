"""Claude Code, headless. It loads no settings, hooks, servers, skills or memory from anywhere."""

import json
from typing import Any

from machinist_agent_runner.executors.builds import Package, Product
from machinist_agent_runner.executors.ending import report
from machinist_agent_runner.executors.native import Agent
from machinist_sandbox.contract import Platform

_READING_TOOLS = "Bash,Read,Glob,Grep"


def _package(platform: Platform, version: str) -> Package:
    name = f"@anthropic-ai/claude-code-linux-{platform.machine}"
    name += "-musl" if platform.libc == "musl" else ""
    return Package(name, f"{name}@{version}", "claude")


class ClaudeCode(Agent):
    product = Product(
        title="Claude Code",
        command="claude",
        version_pattern=r"VERSION \(Claude Code\)",
        wrapper="@anthropic-ai/claude-code",
        package=_package,
        wheel_binary=("claude_agent_sdk", "_bundled/claude"),
    )
    vendor = "anthropic"
    shell = "bash"

    def arguments(self) -> list[str]:
        call = self.call
        return [
            *("--print", "--output-format", "stream-json", "--verbose", "--no-session-persistence"),
            # Whole, bounds and all: it checks the answer itself, and has the model correct it.
            *("--json-schema", json.dumps(dict(call.schema))),
            *("--permission-mode", "bypassPermissions"),
            *("--tools", _READING_TOOLS if call.read_only else f"{_READING_TOOLS},Edit,Write"),
            *("--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands"),
            *([f"--model={call.model}"] if call.model else []),
        ]

    def env(self) -> dict[str, str]:
        return {
            # Not the home folder, which the repository's `setup` can write.
            "CLAUDE_CONFIG_DIR": f"{self.workspace.exchange}/claude",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            # Enough to ride out a blip. Longer waits are the orchestrator's, which frees the slot.
            "CLAUDE_CODE_MAX_RETRIES": "2",
        }

    def see(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                for block in blocks:
                    report(self.call, _activity(block))
            case {"type": "system", "subtype": "api_retry"}:
                report(self.call, "retrying a model call")
            case {"type": "result", "is_error": False}:
                self.is_over = True
                if (answer := event.get("structured_output")) is not None:
                    self.answer = json.dumps(answer).encode()
            case {"type": "result"}:
                self.is_over = True
                self.complaint = str(
                    event.get("result") or event.get("errors") or "no reason given"
                )


def _activity(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"name": "Bash", "input": {"command": str(command)}}:
            return f"$ {command}"
        case {"name": "StructuredOutput"}:
            return "answering"
        case {"name": str(tool), "input": {"file_path": str(subject)} | {"pattern": str(subject)}}:
            return f"{tool.lower()} {subject}"
    return ""
