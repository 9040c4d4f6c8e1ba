"""`machinist demo`: the real pipeline in a home of its own, with a scripted GitHub and agents."""

import tempfile
from argparse import Namespace
from copy import replace
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown
from rich.panel import Panel
from rich.text import Text

from machinist_cli.commands.run import carry_out, conclude
from machinist_cli.home import Home
from machinist_cli.terminal import say
from machinist_config.settings import Agent, Commands, Executor, GitHub, Settings
from machinist_config.values import Duration
from machinist_events.issue import IssueRef
from machinist_intake.admission import Request
from machinist_testkit.agent.script import write_agent
from machinist_testkit.demo import story
from machinist_testkit.github.fake import FakeGitHub


async def main(_: Namespace) -> int:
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
        say(f"{ref}: {story.ISSUE_TITLE}")
        home, request = Home(Path(folder, "home"), settings), Request(ref)
        run, unshown = await carry_out(home, request, github.token)
        for pull in repository.pull_requests:
            state = "draft" if pull.draft else "ready for review"
            title = Text(f"Pull request #{pull.number}, {state}: {pull.title}")
            console = Console()
            if console.is_terminal:
                console.print(Panel(Markdown(pull.body or ""), title=title, width=100, padding=1))
            else:
                print(f"{title}\n\n{pull.body}")
    return conclude(run, unshown)
