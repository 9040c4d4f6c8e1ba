"""Any command as an agent: a prompt on standard input, and an answer in a file."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from machinist_agent_runner.executors.contract import Call, Reply
from machinist_agent_runner.executors.ending import judge, report, role_env, transcript
from machinist_agent_runner.executors.keys import KEY_VARIABLES, find_upstream, stand_ins
from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_gateway.permit import ModelAccess, Upstream
from machinist_sandbox.contract import Command, Program, Sandbox, Workspace

_LINES_PER_S_MAX = 20  # shown as progress; the transcript has the rest
_FILES = {
    "MACHINIST_INPUT": "input.json",
    "MACHINIST_SCHEMA": "schema.json",
    "MACHINIST_OUTPUT": "answer.json",
}


class CustomExecutor:
    def __init__(self, name: str, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self._name = name
        self._command = command
        self._environ = environ
        self._words: dict[Environment, list[str | Program]] = {}

    async def check(self, sandbox: Sandbox, environment: Environment) -> None:
        self._upstreams()
        if environment not in self._words:
            program, *arguments = self._command
            self._words[environment] = [
                await self._program(sandbox, environment, program),
                *(_argument(sandbox, word, index) for index, word in enumerate(arguments, 1)),
            ]

    async def run(self, call: Call, workspace: Workspace, environment: Environment) -> Reply:
        words = self._words[environment]
        upstreams = self._upstreams()
        access = ModelAccess(upstreams, call.allowance) if upstreams else None
        env = role_env(call) | {key: f"{workspace.exchange}/{name}" for key, name in _FILES.items()}
        env |= stand_ins(access, workspace.gateway_url) if access else {}
        env |= {"MACHINIST_MODEL": call.model} if call.model else {}

        def on_line(line: bytes) -> bool:
            report(call, line.decode(errors="replace"))
            return False

        outcome = await workspace.run(
            Command(
                argv=[word if isinstance(word, str) else workspace.locate(word) for word in words],
                timeout_s=call.timeout_s,
                stdin=call.prompt.encode(),
                env=env,
                files={
                    _FILES["MACHINIST_INPUT"]: call.facts,
                    _FILES["MACHINIST_SCHEMA"]: json.dumps(dict(call.schema)).encode(),
                },
                answer_file=_FILES["MACHINIST_OUTPUT"],
                programs=[word for word in words if isinstance(word, Program)],
                model=access,
                on_line=on_line,
                lines_per_s_max=_LINES_PER_S_MAX,
            )
        )
        return Reply(
            answer=judge(call, outcome, outcome.answer),
            transcript=transcript(outcome),
            traffic=outcome.traffic,
            version=None,
            model=outcome.traffic.model or call.model,
        )

    def _upstreams(self) -> tuple[Upstream, ...]:
        found = (find_upstream(vendor, self._environ) for vendor in KEY_VARIABLES)
        return tuple(filter(None, found))

    async def _program(
        self, sandbox: Sandbox, environment: Environment, word: str
    ) -> str | Program:
        if await sandbox.finds(environment, word):
            return word
        path = _on_path(word, self._environ)
        if path is None:
            raise FaultError(
                f"The program {word!r} of executor {self._name!r} is neither in the sandbox nor "
                "an executable file on this machine.",
                f"Install it, or correct executors.{self._name}.command.",
            )
        # An interpreter behind a link needs the files around it, which the sandbox may have.
        if await sandbox.finds(environment, str(path)):
            return str(path)
        return Program(f"agent-0-{path.name}", path)


def _on_path(word: str, environ: Mapping[str, str]) -> Path | None:
    found = shutil.which(word, path=environ.get("PATH"))
    return Path(found).resolve() if found else None


def _argument(sandbox: Sandbox, word: str, index: int) -> str | Program:
    """A file of this machine that the command names, such as its script, goes with it."""
    path = Path(word)
    is_there = sandbox.kind == "host" or (sandbox.kind == "bubblewrap" and word.startswith("/usr/"))
    if is_there or not (path.is_absolute() and path.is_file()):
        return word
    return Program(f"agent-{index}-{path.name}", path.resolve())
