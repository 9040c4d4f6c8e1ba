"""Trusted git: bare repositories only, with no configuration, hook or driver but our own."""

import asyncio
import os
import re
from collections.abc import Mapping
from copy import replace
from dataclasses import dataclass
from pathlib import Path

from async_lru import alru_cache

from machinist_events.faults import FaultError
from machinist_events.processes import output_of
from machinist_git.signing_key import usable_copy

_TIMEOUT_S = 1800
_FACTS_MAX = 256
_FACT_BYTES_MAX = 64 * 1024
_CONFIG = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "protocol.ext.allow": "never",
    "http.followRedirects": "false",  # a redirect would carry the token along
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "120",
    # Packs arrive whole or not at all, and nothing is pruned: a commit that exists is complete.
    "fetch.unpackLimit": "1",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "user.name": "Machinist",
    "user.email": "machinist@noreply.invalid",
}
# Not every build of git's HTTP library reads the variables that the API's client does.
_AUTHORITIES = {"http.sslCAInfo": "SSL_CERT_FILE", "http.sslCAPath": "SSL_CERT_DIR"}
# git answers a 401 by asking for a user name, which nobody is there to type.
_UNAUTHORIZED = re.compile(r"could not read Username|Authentication failed|(HTTP|error:) 401\b")


class GitError(FaultError):
    def __init__(self, verb: str, output: str) -> None:
        self.output = output
        self.is_unauthorized = bool(_UNAUTHORIZED.search(output))
        super().__init__(
            f"git {verb} failed: {output}",
            "Give this process a valid GITHUB_TOKEN, or an App, that covers the repository."
            if self.is_unauthorized
            else "Check the network, the token and the disk.",
            kind="transient",
        )


@dataclass(frozen=True)
class Git:
    git_dir: Path
    config: frozendict[str, str] = frozendict()
    env: frozendict[str, str] = frozendict()

    async def __call__(self, *args: str, stdin: bytes = b"") -> bytes:
        if "-S" in args and (key := self.config.get("user.signingKey")):
            with usable_copy(Path(key)) as copy:
                signer = replace(self, config=self.config | {"user.signingKey": copy})
                return await signer._run(args, stdin)
        return await self._run(args, stdin)

    async def word(self, *args: str, stdin: bytes = b"") -> str:
        return (await self(*args, stdin=stdin)).decode().removesuffix("\n")

    async def fact(self, *args: str, stdin: bytes = b"") -> bytes:
        """For a read of objects that are here and named by their hash, which cannot change."""
        output = await _remembered(self, args, stdin)
        if len(stdin) + len(output) > _FACT_BYTES_MAX:
            _remembered.cache_invalidate(self, args, stdin)
        return output

    async def _run(self, args: tuple[str, ...], stdin: bytes) -> bytes:
        try:
            process = await asyncio.create_subprocess_exec(
                "git",
                *args,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env=self._environment(),
                cwd="/",
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise FaultError("git is not on PATH", "Install it.") from error
        stdout, stderr = await output_of(process, stdin, _TIMEOUT_S)
        if process.returncode:
            raise GitError(args[0], (stderr + stdout[-2000:]).decode(errors="replace").strip())
        return stdout

    def _environment(self) -> Mapping[str, str]:
        trusted = {key: path for key, name in _AUTHORITIES.items() if (path := os.getenv(name))}
        config = _CONFIG | trusted | dict(self.config)
        return {
            **{k: v for k, v in os.environ.items() if k[:4] != "GIT_" or k[:8] == "GIT_SSL_"},
            "GIT_DIR": str(self.git_dir),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "SSH_ASKPASS": "",
            "LC_ALL": "C",
            # Through the environment, because other users can read a command line.
            "GIT_CONFIG_COUNT": str(len(config)),
            **{f"GIT_CONFIG_KEY_{n}": key for n, key in enumerate(config)},
            **{f"GIT_CONFIG_VALUE_{n}": value for n, value in enumerate(config.values())},
            **self.env,
        }


@alru_cache(_FACTS_MAX)
async def _remembered(git: Git, args: tuple[str, ...], stdin: bytes) -> bytes:
    return await git(*args, stdin=stdin)
