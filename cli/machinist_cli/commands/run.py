"""`machinist run`: all five services in this process, for one issue, until it rests."""

import asyncio
import os
from argparse import Namespace

from machinist_cli import progress, target
from machinist_cli.follow import Follower
from machinist_cli.home import Home
from machinist_cli.report import print_status
from machinist_cli.terminal import complain, say
from machinist_cli.wiring import Plant, open_plant, running
from machinist_config.repository import RepositorySettings
from machinist_events.faults import Fault, FaultError
from machinist_events.status import Status
from machinist_intake.admission import Admission, Request
from machinist_intake.watch import Watch
from machinist_orchestrator.core.state import Run
from machinist_orchestrator.service import Orchestrator
from machinist_publisher.service import Publisher
from machinist_screening import scanner

_EXIT_CODES = {"ready-for-review": 0, "needs-human": 3, "blocked": 4}


async def main(arguments: Namespace) -> int:
    if os.environ.get("MACHINIST_RUN_ID"):
        raise FaultError(
            "MACHINIST_RUN_ID is set, so this is already inside a run",
            "Do the work here instead of starting another.",
        )
    if (arguments.issue is None) == (arguments.prompt is None):
        raise FaultError("Name the issue once", 'Give ISSUE, or --prompt="Complete URL".')
    home = Home.find()
    if arguments.prompt is None:
        issue = target.named(arguments.issue, home.settings, arguments.repo)
    else:
        issue = target.in_prompt(arguments.prompt, home.settings, arguments.repo)
    overrides = RepositorySettings(
        test=arguments.test and tuple(arguments.test),
        setup=arguments.setup and tuple(filter(str.strip, arguments.setup)),
        image=arguments.image,
    )
    request = Request(issue, overrides, arguments.model)
    return conclude(*await carry_out(home, request))


async def carry_out(
    home: Home, request: Request, token: str | None = None
) -> tuple[Run, Fault | None]:
    """Work until the issue rests. If another process is at it, follow that, and outlive it."""
    async with home.bus(request.issue) as bus, open_plant(home, bus, "write", token) as plant:
        follower = Follower(bus, request.issue)
        await follower.catch_up()
        arrived_at = follower.position
        with home.lane_lock(request.issue) as lane, progress.showing(follower.run) as shown:

            async def lane_is_ours() -> bool:
                return lane.take()

            async with follower.live(shown):
                if not lane.take():
                    say(f"Another process is working on {request.issue}: following it.")
                    await follower.until(lane_is_ours)
                run = await follower.catch_up()
                # To assign it again would grant what only a person who saw it rest may grant.
                rested_meanwhile = bool(run and run.rest and follower.position != arrived_at)
                fault = await _lead(plant, follower, None if rested_meanwhile else request)
    assert follower.run is not None
    return follower.run, fault


async def _lead(plant: Plant, follower: Follower, request: Request | None) -> Fault | None:
    bus, issue = plant.bus, follower.issue
    publisher = Publisher(bus, plant.github, plant.mirrors)
    await bus.queue.clear()
    await publisher.try_again(issue)
    async with running(Orchestrator(bus).serve()):
        if request is None:
            async with running(publisher.keep_showing()):
                return await follower.until_shown()
        warming = asyncio.create_task(asyncio.to_thread(scanner.load))
        admission = Admission(plant.home.settings, plant.github, plant.mirrors)
        event = await admission.consider(request, follower.run)
        watch = Watch(bus, plant.github, plant.mirrors)
        async with plant.workshop() as (runner, gate):
            await runner.check(event.policy.environment)
            await watch.poll(issue)  # what happened while nobody was watching
            await bus.desk.tell("intake", issue, event)
            await warming
            async with running(
                plant.crew("agent-runner", runner.perform, slots=5).serve(),
                plant.crew("gate", gate.perform, slots=2).serve(),
                plant.crew("publisher", publisher.perform, slots=1).serve(),
                publisher.keep_showing(),
                watch.serve(),
            ):
                return await follower.until_shown()


def conclude(run: Run, unshown: Fault | None) -> int:
    assert run.rest is not None
    print_status(Status.of(run))
    code = 130 if run.rest.cause == "cancelled" else _EXIT_CODES[run.rest.outcome]
    if code:
        reason = run.rest.reason.partition("\n")[0].rstrip(".")
        complain(f"{run.rest.outcome}: {reason}. {run.rest.next_action}")
    if unshown:
        complain(f"The issue does not show this yet. {unshown}")
    return code or (1 if unshown else 0)
