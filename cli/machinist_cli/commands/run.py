"""`machinist run`: all five services in this process, for one issue, until it rests."""

from argparse import Namespace
from contextlib import AsyncExitStack

from machinist_agent_runner.service import Runner
from machinist_cli import progress, target
from machinist_cli.follow import Follower
from machinist_cli.home import Home
from machinist_cli.report import print_status
from machinist_cli.terminal import complain, say
from machinist_cli.warming import until_warm
from machinist_cli.wiring import Plant, open_plant, orchestrator, running
from machinist_events.faults import Fault, FaultError
from machinist_events.policy import Flags, Policy
from machinist_events.status import Status, label_of
from machinist_gate.service import Gate
from machinist_intake.admission import Request
from machinist_intake.approval import RefusedError
from machinist_orchestrator.core.state import Run

_POLL_EVERY_S = 2  # conditional requests, which cost no quota while nothing changes
_EXIT_CODES = {"ready-for-review": 0, "needs-human": 3, "blocked": 4}


async def main(arguments: Namespace) -> int:
    target.check_may_start(arguments)
    home = Home.find()
    if arguments.prompt is None:
        issue = target.named(arguments.issue, home.settings, arguments.repo)
    else:
        issue = target.in_prompt(arguments.prompt, home.settings, arguments.repo)
    flags = Flags(
        test=arguments.test and tuple(arguments.test),
        setup=arguments.setup and tuple(filter(str.strip, arguments.setup)),
        image=arguments.image,
    )
    request = Request(issue, flags, arguments.model)
    return conclude(*await carry_out(home, request))


async def carry_out(
    home: Home, request: Request, token: str | None = None
) -> tuple[Run, Fault | None]:
    """Work until the issue rests. If another process is at it, follow that, and outlive it."""
    async with (
        home.at_work(),
        home.bus(request.issue) as bus,
        open_plant(home, bus, "write", token) as plant,
    ):
        follower = Follower(bus, request.issue)
        await follower.catch_up()
        arrived_at = follower.position
        is_unseen = not request.trigger and await _rests_unseen(plant, follower)
        with home.lane_lock(request.issue) as lane, progress.showing(follower.run) as shown:

            async def lane_is_ours() -> bool:
                return lane.take() and not await follower.is_with_server()

            async with follower.live(shown):
                if not await lane_is_ours():
                    say(f"Another process is working on {request.issue}: following it.")
                    await follower.until(lane_is_ours)
                run = await follower.catch_up()
                is_unseen |= follower.position != arrived_at
                # To assign it again would grant what only a person who saw it rest may grant.
                only_show = is_unseen and run is not None and run.rest is not None
                fault = await _lead(plant, follower, None if only_show else request)
    assert follower.run is not None
    return follower.run, fault


async def _rests_unseen(plant: Plant, follower: Follower) -> bool:
    """Whether the issue came to rest, and its run died or is yet to tell anybody."""
    run, issue = follower.run, follower.issue
    if not (run and run.rest) or await follower.final_receipt():
        return False
    shown = await plant.github.repository(issue.repository).issue(issue.number)
    return label_of(run.phase) not in shown.label_names


async def _lead(plant: Plant, follower: Follower, request: Request | None) -> Fault | None:
    bus, issue = plant.bus, follower.issue
    publisher, watch = plant.publisher(), plant.watch()
    await bus.queue.clear()
    await bus.receipts.forget(issue)  # look at GitHub afresh
    async with running((await orchestrator(plant.home, bus)).serve()):
        if request is None:
            async with running(publisher.keep_showing()):
                return await follower.until_shown()
        async with AsyncExitStack() as stack:
            runner, gate = await _admit(plant, request, stack)
            async with running(
                plant.crew("agent-runner", runner.perform, slots=5).serve(),
                plant.crew("gate", gate.perform, slots=2).serve(),
                plant.crew("publisher", publisher.perform, slots=1).serve(),
                publisher.keep_showing(),
                watch.serve(_POLL_EVERY_S),
            ):
                return await follower.until_shown()


async def _admit(plant: Plant, request: Request, stack: AsyncExitStack) -> tuple[Runner, Gate]:
    """Take the issue on, once it is known that its agents can run."""
    workshop: list[tuple[Runner, Gate]] = []

    async def preflight(policy: Policy) -> None:
        workshop.append(await stack.enter_async_context(plant.workshop()))
        await workshop[0][0].check(policy.environment)
        await until_warm()

    was_closed = await plant.watch().note_closure(request.issue)
    try:
        story = await plant.reception().admit(request, preflight)
    except FaultError as error:
        if was_closed or isinstance(error, RefusedError):
            await plant.publisher().catch_up(request.issue)
        raise
    if story is None:
        raise FaultError(f"{request.issue} does not carry the approval label", "Add it.")
    if story.pushed_sha and not story.rest:
        await plant.watch().poll(request.issue)  # what happened while nobody was watching
    await plant.publisher().answer_approval(request.issue)
    return workshop[0]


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
