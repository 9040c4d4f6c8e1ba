"""Wires up the spec's agent: the default branch, a gateway and a sandbox, with no bus."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from machinist_agent_runner.casting import Casting
from machinist_agent_runner.drafter import Drafter
from machinist_agent_runner.prompt import load_pages
from machinist_cli.home import Home
from machinist_cli.spec.store import DraftFile
from machinist_cli.terminal import say
from machinist_config.repository import RepositorySettings
from machinist_events.faults import FaultError
from machinist_gateway.gateway import open_gateway
from machinist_gateway.permit import Allowance
from machinist_git.mirror import Mirrors
from machinist_github import shapes
from machinist_github.session import GitHub
from machinist_intake.policy import environment_at
from machinist_sandbox.choice import open_sandbox
from machinist_sandbox.contract import Source


@asynccontextmanager
async def open_drafter(
    home: Home, github: GitHub, about: shapes.Repository, file: DraftFile
) -> AsyncIterator[Drafter]:
    settings, name, branch = home.settings, about.full_name, about.default_branch
    mirror = await Mirrors(home.path / "git", github.git_token).open(name, about.clone_url)
    if not (commit := (await mirror.fetch(branch)).get(branch)):
        raise FaultError(f"{name} has no commit on {branch}", "Push one first.")
    environment = await environment_at(mirror.objects, commit, name, settings, RepositorySettings())
    async with (
        open_gateway(settings.gateway, settings.sandbox.private_hosts) as gateway,
        open_sandbox(settings.sandbox, home.path, gateway) as sandbox,
    ):
        yield Drafter(
            sandbox=sandbox,
            source=Source(name, mirror.git_dir, commit, commit),
            environment=replace(environment, services=frozendict()),  # it runs no test
            part=Casting(settings, home.path, ["spec"]).part("spec", None),
            pages=load_pages(home.path / "prompts"),
            allowance=Allowance(settings.limits.tokens_per_issue),
            secrets=file.secrets,
            transcript=file.transcript,
            on_activity=lambda activity: say(f"  {activity}"),
        )
