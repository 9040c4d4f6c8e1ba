"""Managed mode: any of the five services, in the shared lane, until they are told to stop."""

import asyncio
import time
from collections.abc import Callable, Collection, Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from machinist_cli.control_plane import is_remote
from machinist_cli.home import Home
from machinist_cli.sockets import listen_on
from machinist_cli.terminal import say
from machinist_cli.warming import until_warm
from machinist_cli.wiring import Plant, open_plant, orchestrator, running
from machinist_events.bus import Bus
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef
from machinist_events.leadership import lead
from machinist_events.policy import Environment
from machinist_events.status import Status
from machinist_telemetry.context import Anchor, Scope
lazy from machinist_cli.front import open_front
lazy from machinist_cli.probes import probes
lazy from machinist_intake.service import Intake

type _Loop = Coroutine[Any, Any, None]

WORKERS = ("agent-runner", "gate")
CONTROL_PLANE = ("intake", "orchestrator", "publisher")
_NARRATE_EVERY_S = 60
_SIGN_IN_S = 3
_NATS_WAIT_S = 120


async def serve(services: Collection[str], listen: str | None = None) -> int:
    """A step that is under way when we stop is handed back, and costs no attempt."""
    home = Home.find()
    if is_remote(home) and not home.settings.nats.url:
        say("This joins only this home's own NATS. Set [nats] to work for another control plane.")
    is_serving = False
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            if listen and "intake" not in services:
                listener = stack.enter_context(listen_on(listen)[0])
                answering = probes(listener, lambda: is_serving and bus.client.is_connected)
                await stack.enter_async_context(answering)
            if "orchestrator" in services:
                await stack.enter_async_context(home.at_work())
            bus: Bus = await _join(home, services, stack)
            loops = await _assemble(home, bus, services, listen, stack)
            async with running(*(start() for start in loops)):
                say(f"Serving {', '.join(services)}.")
                is_serving = True
                await asyncio.Event().wait()
    say("Stopped.")
    return 0


async def _join(home: Home, services: Collection[str], stack: AsyncExitStack) -> Bus:
    """A lone service is a pod, which starts together with NATS and may have to wait for it."""
    deadline = time.monotonic() + (_NATS_WAIT_S if len(services) == 1 else 0)
    while True:
        try:
            opened = home.bus(None, keeps_streams="orchestrator" in services)
            return await stack.enter_async_context(opened)
        except FaultError as error:
            if error.fault.kind == "permanent" or time.monotonic() >= deadline:
                raise
            say("Waiting for NATS.", f"{error.fault.cause}.")
            await asyncio.sleep(1)


async def _assemble(
    home: Home, bus: Bus, services: Collection[str], listen: str | None, stack: AsyncExitStack
) -> list[Callable[[], _Loop]]:
    loops: list[Callable[[], _Loop]] = []
    if "orchestrator" in services:
        loops += [(await orchestrator(home, bus)).serve, partial(_narrate, bus)]
    if "intake" in services:
        plant = await stack.enter_async_context(open_plant(home, bus, "read"))
        await _sign_in(plant)
        intake = Intake(plant.reception(), plant.watch())
        front = open_front(home, intake, listen, stack, is_attended=len(services) > 1)
        loops += [intake.serve, front]
    if "publisher" in services:
        plant = await stack.enter_async_context(open_plant(home, bus, "write"))
        await _sign_in(plant)
        loops.append(partial(lead, bus, "publishing", partial(_publish, plant)))
    if workers := [each for each in WORKERS if each in services]:
        plant = await stack.enter_async_context(open_plant(home, bus, "clone"))
        loops += await _workers(plant, workers, stack)
    return loops


async def _sign_in(plant: Plant) -> None:
    """Refuse a wrong credential at once, but start whether or not GitHub is answering."""
    try:
        await asyncio.wait_for(plant.github.login(), _SIGN_IN_S)
    except TimeoutError:
        say("GitHub has not answered yet.")
    except FaultError as error:
        if error.fault.kind == "permanent":
            raise


async def _workers(
    plant: Plant, workers: list[str], stack: AsyncExitStack
) -> list[Callable[[], _Loop]]:
    runner, gate = await stack.enter_async_context(
        plant.workshop(commits="agent-runner" in workers)
    )
    await until_warm()
    settings = plant.home.settings
    if "agent-runner" in workers:
        try:
            await runner.check(Environment(image=settings.sandbox.helper_image))
        except FaultError as error:  # a repository's own image may yet have the program
            say("Agents may be unable to start.", str(error))
    crews = (
        plant.crew("agent-runner", runner.perform, settings.worker.agents),
        plant.crew("gate", gate.perform, settings.worker.gates),
    )
    return [crew.serve for crew in crews if crew.worker in workers]


async def _publish(plant: Plant) -> None:
    publisher = plant.publisher()
    async with running(plant.crew("publisher", publisher.perform, slots=4).serve()):
        await publisher.keep_showing()


async def _narrate(bus: Bus) -> None:
    def tell(issue: IssueRef, status: Status | None) -> None:
        before = bus.jobs.values.get(issue)
        if status and status.job and not (before and before.label == status.label):
            with Scope("orchestrator", Anchor.of(status.run)):
                say(f"{issue}  {status.label} ", status.reason or "")

    await bus.jobs.catch_up()
    bus.jobs.observers.append(tell)
    await bus.keep_up(bus.jobs.catch_up, _NARRATE_EVERY_S, gather_s=0.2)
