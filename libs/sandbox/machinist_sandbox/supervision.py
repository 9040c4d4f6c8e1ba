"""One command from start to end. Whatever it does, it ends within its time and a grace."""

import asyncio
import time
from codecs import BOM_UTF8
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import msgspec

from machinist_config.sandbox import SandboxSettings
from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_events.tasks import beside
from machinist_gateway.gateway import Gateway, Visit
from machinist_gateway.permit import Permit
from machinist_sandbox import services
from machinist_sandbox.backend import Launch, Process, Site
from machinist_sandbox.contract import Command, Outcome
from machinist_sandbox.inside.exchange import IrregularFileError
from machinist_sandbox.output import Excerpt, Lines

ANSWER_MAX_BYTES = 4 * 1024 * 1024
_LINE_MAX_BYTES = 16 * 1024 * 1024
_POLL_S = 0.25
_CA_FILE = ".certificates.pem"
_CA_VARIABLES = (
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "npm_config_cafile",
)

type _Ending = Literal["exit", "grace", "timeout", "memory", "budget"]


class _Listener:
    """Takes a command's output, and notices when it holds the answer."""

    def __init__(self, command: Command, size_max: int) -> None:
        self.stdout = Excerpt(size_max)
        self.stderr = Excerpt(size_max)
        self.lines = Lines(self._on_line, _LINE_MAX_BYTES, command.lines_per_s_max)
        self.has_answered = False
        self._is_answer = command.on_line

    def write(self, data: bytes) -> None:
        self.stdout.write(data)
        if self._is_answer:
            self.lines.write(data)

    def _on_line(self, line: bytes) -> None:
        if self._is_answer and self._is_answer(line):
            self.has_answered = True


@dataclass(frozen=True)
class Supervisor:
    settings: SandboxSettings
    gateway: Gateway
    site: Site

    async def run(self, command: Command, environment: Environment, permit: Permit) -> Outcome:
        certificates = {_CA_FILE: self.gateway.ca_bundle} if self.gateway.ca_bundle else {}
        await self.site.stage({**command.files, **certificates})
        listener = _Listener(command, self.settings.output_kb * 1024)
        launcher = services.launcher(
            environment.services, self.site.paths["exchange"], merge_stderr=command.merge_stderr
        )
        async with self.gateway.admit(permit, self.site.gateway_url) as visit:
            launch = Launch(
                argv=[*launcher, *command.argv],
                env={**self._standard_env(environment), **environment.env, **command.env},
                programs=command.programs,
                services=environment.services,
                serve=visit.serve,
                stdout=listener.write,
                stderr=listener.stderr.write,
            )
            async with self.site.start(launch) as running:
                await services.wait_until_ready(
                    environment.services, self.site, running, self.settings.service_timeout
                )
                started = time.monotonic()
                async with beside(_feed(running, services.GO + command.stdin)):
                    exit_code, ended_by = await self._watch(running, command, listener, visit)
                duration_s = time.monotonic() - started
        listener.lines.close()
        return Outcome(
            exit_code=exit_code,
            ended_by=ended_by,
            stdout=bytes(listener.stdout),
            stderr=bytes(listener.stderr),
            answer=await self._answer(command),
            traffic=visit.traffic,
            duration_s=duration_s,
        )

    def _standard_env(self, environment: Environment) -> dict[str, str]:
        env = {"HOME": self.site.paths["home"], "LANG": "C.UTF-8"}
        if self.gateway.ca_bundle:
            env |= dict.fromkeys(_CA_VARIABLES, f"{self.site.paths['exchange']}/{_CA_FILE}")
        ports = [service.port for service in environment.services.values()]
        return env | self.gateway.sandbox_env(self.site.gateway_url, ports)

    async def _watch(
        self, process: Process, command: Command, listener: _Listener, visit: Visit
    ) -> tuple[int | None, _Ending]:
        deadline = time.monotonic() + command.timeout_s
        ending: _Ending = "timeout"
        async with beside(process.wait()) as exited:
            while (left_s := deadline - time.monotonic()) > 0:
                await asyncio.wait([exited], timeout=min(left_s, _POLL_S))
                if exited.done():
                    exit_code = exited.result()
                    return exit_code, "memory" if exit_code is None else "exit"
                if visit.exhausted.is_set():
                    ending = "budget"
                elif listener.has_answered or await self._holds_json(command):
                    ending = "grace"
                if ending != "timeout":
                    deadline = min(deadline, time.monotonic() + self.settings.grace)
        return None, ending

    async def _holds_json(self, command: Command) -> bool:
        with suppress(FaultError, msgspec.DecodeError, RecursionError):
            answer = await self._answer(command) or b""
            msgspec.json.decode(answer.removeprefix(BOM_UTF8), type=msgspec.Raw)
            return True
        return False

    async def _answer(self, command: Command) -> bytes | None:
        if command.answer_file is None:
            return None
        try:
            answer = await self.site.read(command.answer_file, ANSWER_MAX_BYTES + 1)
        except IrregularFileError:
            problem = "is not a regular file that can be read"
        else:
            if len(answer or b"") <= ANSWER_MAX_BYTES:
                return answer
            problem = f"is larger than {ANSWER_MAX_BYTES >> 20} MB"
        raise FaultError(
            f"The answer file {command.answer_file} {problem}.",
            "Have the agent write its answer there as a plain, short JSON file.",
            kind="transient",
        )


async def _feed(process: Process, data: bytes) -> None:
    await process.send(data)
    process.close_input()
