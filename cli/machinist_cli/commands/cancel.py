"""`machinist cancel`: rests the issue, whether or not a `run` or a server is working on it."""

import asyncio
import getpass
from argparse import Namespace
from contextlib import suppress

from machinist_cli import target
from machinist_cli.control_plane import ControlPlane, is_remote, path_of
from machinist_cli.embedded.locks import Lock, wait_until
from machinist_cli.follow import Follower
from machinist_cli.home import Home
from machinist_cli.report import print_status
from machinist_cli.terminal import say
from machinist_cli.wiring import open_plant, orchestrator, running
from machinist_events.desk import Tell
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.schema import Cancelled
from machinist_events.status import Status

_HOLDER_S_MAX = 20
_LANE_S_MAX = 5


async def main(arguments: Namespace) -> int:
    home = Home.find()
    issue = target.named(arguments.issue, home.settings)
    if is_remote(home):
        print_status(await ControlPlane(home).post(f"{path_of(issue)}/cancel", Status))
        return 0
    cancelled = Cancelled(actor=getpass.getuser())
    async with home.at_work(), home.bus(issue) as bus:
        follower = Follower(bus, issue)
        if (run := await follower.catch_up()) is None:
            raise NoRecordError(issue)
        if run.rest:
            say(f"{issue} was at rest already.")
        with home.lane_lock(issue) as lane:
            async with follower.live():
                await _cancel_through_its_holder(follower, cancelled)
                if not await follower.is_shown():
                    await _cancel_alone(home, lane, follower, cancelled)
    assert follower.run is not None
    print_status(Status.of(follower.run))
    return 0


async def _cancel_through_its_holder(follower: Follower, cancelled: Cancelled) -> None:
    """A server or a run that has the issue in hand also shows the outcome on GitHub."""
    run, issue = follower.run, follower.issue
    if run is None or run.rest:
        return
    with suppress(FaultError, TimeoutError):  # nobody is there, or nobody publishes
        desk = follower.bus.desk_of(None if run.job else issue)
        await desk.ask("intake", issue, Tell(cancelled), patience_s=0)
        await asyncio.wait_for(follower.until_shown(), _HOLDER_S_MAX)


async def _cancel_alone(home: Home, lane: Lock, follower: Follower, cancelled: Cancelled) -> None:
    bus = follower.bus
    if not await asyncio.to_thread(wait_until, lane.take, timeout_s=_LANE_S_MAX):
        raise FaultError(
            f"A run holds {follower.issue}, and has not shown it as cancelled",
            "Try again, or end that process.",
            kind="transient",
        )
    async with running((await orchestrator(home, bus)).serve()):
        await bus.desk.tell("intake", follower.issue, cancelled)
        async with open_plant(home, bus, "write") as plant:
            publisher = plant.publisher()
            await bus.receipts.forget(follower.issue)
            async with running(publisher.keep_showing()):
                if fault := await follower.until_shown():
                    cause = f"The work is cancelled, but the issue does not show it. {fault.cause}"
                    raise FaultError(cause, fault.remedy, kind="transient")
