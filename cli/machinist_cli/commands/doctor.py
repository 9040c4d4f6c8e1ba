"""`machinist doctor`: tries what a run needs, one line for each. It writes nothing to GitHub."""

from argparse import Namespace
from contextlib import AsyncExitStack
from copy import replace
from pathlib import Path

from machinist_agent_runner.casting import Casting
from machinist_cli.home import Home
from machinist_cli.onboarding import on_github
from machinist_cli.onboarding.checkup import Checkup
from machinist_cli.onboarding.project import ask_git, clone_root
from machinist_cli.terminal import complain
from machinist_cli.warming import until_warm
from machinist_cli.wiring import open_workshop
from machinist_config import repository
from machinist_config.gateway import GatewaySettings
from machinist_events.faults import FaultError
from machinist_events.policy import Environment
from machinist_events.steps import ROLES


async def main(arguments: Namespace) -> int:
    checkup = Checkup()
    clone = clone_root(arguments.repo)
    home = None
    await until_warm()
    with checkup.check("configuration") as line:
        home = Home.find()
        found = [
            str(f) for name in ("config", "worker") if (f := home.path / f"{name}.toml").exists()
        ]
        line.text = " and ".join(found) or f"the defaults; {home.path} has no config.toml"
    if clone and (own := clone / repository.FILE).is_file():
        with checkup.check(repository.FILE) as line:
            repository.read(own.read_bytes(), str(own))
            line.text = "this clone's copy is valid"
    with checkup.check("git") as line:
        if not (version := ask_git(Path("/"), "--version")):
            raise FaultError("git is not on PATH", "Install it.")
        line.text = version
    if home is None:
        # The defaults would send the token to a GitHub that the user may not have meant.
        rest = ("token", *on_github.SUBJECTS, "sandbox", "agent", "NATS")
        checkup.skip("it depends on the configuration", *rest)
    else:
        needs = await on_github.check_github(checkup, home, clone, is_named=bool(arguments.repo))
        default = Environment(image=home.settings.sandbox.helper_image)
        await _check_workshop(checkup, home, list(dict.fromkeys(needs)) or [default])
        await _check_nats(checkup, home)
    if not checkup.failures:
        return 0
    complain(f"Failed: {', '.join(checkup.failures)}. Apply the remedy on each FAIL line.")
    return 2 if any(fault.kind == "permanent" for fault in checkup.failures.values()) else 1


async def _check_workshop(checkup: Checkup, home: Home, environments: list[Environment]) -> None:
    async with AsyncExitStack() as stack:
        with checkup.check("sandbox") as line:
            sandbox, _ = await stack.enter_async_context(open_workshop(home))
            for environment in environments:
                await sandbox.platform(environment)
            line.text = sandbox.kind
            if sandbox.kind == "docker":
                line.text += f", with {', '.join(sorted({each.image for each in environments}))}"
            elif sandbox.kind == "host":
                line.text, line.mark = "host, which isolates nothing", "note"
        for name, executor in Casting(home.settings, home.path, (*ROLES, "spec")).executors.items():
            with checkup.check(f"agent ({name})") as line:
                if "sandbox" in checkup.failures:
                    sandbox, _ = await stack.enter_async_context(open_workshop(_bare(home)))
                for environment in environments:
                    await executor.check(sandbox, environment)
                is_custom = name in home.settings.executors
                line.text = "the program is there" + ("" if is_custom else ", and its key is set")


def _bare(home: Home) -> Home:
    """With no sandbox, an agent's program is looked for on this machine. No agent is started."""
    settings = home.settings
    host = replace(settings.sandbox, kind="host")
    return replace(home, settings=replace(settings, sandbox=host, gateway=GatewaySettings()))


async def _check_nats(checkup: Checkup, home: Home) -> None:
    with checkup.check("NATS") as line:
        async with home.bus(None) as bus:
            version = bus.client.connected_server_version
            where = "external" if home.settings.nats.url else "embedded"
            line.text = f"{version.major}.{version.minor}.{version.patch} with JetStream, {where}"
