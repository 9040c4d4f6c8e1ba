"""`machinist demo`: the real pipeline in a home of its own, with a scripted GitHub and agents."""

import asyncio
import sys
import tempfile
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from copy import replace
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from machinist_cli.commands.run import carry_out, conclude
from machinist_cli.home import Home
from machinist_cli.terminal import say
from machinist_cli.wiring import open_plant, orchestrator, running
from machinist_config.settings import Agent, Commands, Executor, GitHub, Settings
from machinist_config.values import Duration
from machinist_events.issue import IssueRef
from machinist_intake.admission import Request
from machinist_testkit.agent.script import write_agent
from machinist_testkit.demo import story
from machinist_testkit.github.fake import FakeGitHub
from machinist_testkit.github.repository import Repository
lazy from machinist_cli.front import open_front
lazy from machinist_intake.service import Intake


async def main(arguments: Namespace) -> int:
    listen = arguments.listen or ("127.0.0.1:0" if arguments.console else None)
    sandbox = replace(Home.find().settings.sandbox, cache_entries=0)  # leave no volume behind
    say("In this demo GitHub and the agents are scripted.")
    say("NATS, git, the sandbox and the gate are real.")
    with tempfile.TemporaryDirectory(prefix="machinist-demo-") as folder, FakeGitHub() as github:
        repository = github.create_repository(story.REPOSITORY, story.files())
        issue = repository.open_issue(story.ISSUE_TITLE, story.ISSUE_BODY)
        agent = write_agent(Path(folder, "agent"), story.script())
        settings = Settings(
            github=GitHub(api_url=github.api_url, write_interval=Duration(0)),
            commands=Commands(foreman=Agent(executor="scripted")),
            executors=frozendict(scripted=Executor(command=(str(agent),))),
            sandbox=sandbox,
        )
        ref = IssueRef(story.REPOSITORY, issue.number)
        home = Home(Path(folder, "home"), settings)
        async with _console(home, listen, github.token) if listen else nullcontext() as link:
            say(f"{ref}: {story.ISSUE_TITLE}")
            run, unshown = await carry_out(home, Request(ref), github.token)
            _print_pull_requests(repository)
            code = conclude(run, unshown)
            if link:
                sys.stdout.flush()
                say(f"The console stays open until you press Ctrl-C: {link}")
                with suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
    return code


@asynccontextmanager
async def _console(home: Home, listen: str, token: str) -> AsyncIterator[str]:
    """Gives its login link. It is read-only, because no worker would take on what it assigned."""
    async with AsyncExitStack() as stack:
        bus = await stack.enter_async_context(home.bus(None))
        plant = await stack.enter_async_context(open_plant(home, bus, "read", token))
        intake = Intake(plant.reception(), plant.watch())
        front = open_front(home, intake, listen, stack, is_attended=True, as_role="reader")
        async with running((await orchestrator(home, bus)).serve(), front()):
            yield front.link


def _print_pull_requests(repository: Repository) -> None:
    for pull in repository.pull_requests:
        state = "draft" if pull.draft else "ready for review"
        title = Text(f"Pull request #{pull.number}, {state}: {pull.title}")
        console = Console()
        if console.is_terminal:
            console.print(Panel(Markdown(pull.body or ""), title=title, width=100, padding=1))
        else:
            print(f"{title}\n\n{pull.body}")
