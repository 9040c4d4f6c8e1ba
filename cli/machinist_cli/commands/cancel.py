"""`machinist cancel`: rests the issue, whether or not a `run` or a server is working on it."""

import getpass
from argparse import Namespace
from contextlib import suppress

from machinist_cli import target
from machinist_cli.control_plane import ControlPlane, path_of
from machinist_cli.follow import Follower
from machinist_cli.home import Home
from machinist_cli.report import print_status
from machinist_cli.terminal import say
from machinist_cli.wiring import open_plant, running
from machinist_events.desk import Tell
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.schema import Cancelled
from machinist_events.status import Status
from machinist_orchestrator.service import Orchestrator


async def main(arguments: Namespace) -> int:
    home = Home.find()
    issue = target.named(arguments.issue, home.settings)
    if home.settings.control_plane.url:
        print_status(await ControlPlane(home).post(f"{path_of(issue)}/cancel", Status))
        return 0
    cancelled = Cancelled(actor=getpass.getuser())
    async with home.bus(issue) as bus:
        follower = Follower(bus, issue)
        if (run := await follower.catch_up()) is None:
            raise NoRecordError(issue)
        if run.rest:
            say(f"{issue} was at rest already.")
        with home.lane_lock(issue) as lane:

            async def done_or_ours() -> bool:
                with_server = await follower.is_with_server()
                if lane.take() and not with_server:
                    return True
                desk = bus.desk_of(None if with_server else issue)
                if follower.run and not follower.run.rest:
                    with suppress(FaultError):  # its orchestrator may be starting, or gone
                        await desk.ask("intake", issue, Tell(cancelled), patience_s=0)
                return await follower.is_shown()

            async with follower.live():
                await follower.until(done_or_ours)
                if not await follower.is_shown():
                    await _cancel_alone(home, follower, cancelled)
    assert follower.run is not None
    print_status(Status.of(follower.run))
    return 0


async def _cancel_alone(home: Home, follower: Follower, cancelled: Cancelled) -> None:
    bus = follower.bus
    async with running(Orchestrator(bus).serve()):
        await bus.desk.tell("intake", follower.issue, cancelled)
        async with open_plant(home, bus, "write") as plant:
            publisher = plant.publisher()
            await bus.receipts.forget(follower.issue)
            async with running(publisher.keep_showing()):
                if fault := await follower.until_shown():
                    cause = f"The work is cancelled, but the issue does not show it. {fault.cause}"
                    raise FaultError(cause, fault.remedy, kind="transient")
