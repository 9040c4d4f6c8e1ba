"""A command starts only once every service's port is open."""

import asyncio
import shlex
import time
from collections.abc import Mapping

from machinist_events.faults import FaultError
from machinist_events.policy import Service
from machinist_sandbox.backend import GATEWAY_PORT, Running, Runtime, ServiceState, Site
from machinist_sandbox.output import last_words

GO = b"\n"
_POLL_S = 0.05
_OUTPUT_MAX_BYTES = 2000
_POSTGRES_PORT = 5432
_POSTGRES_HELLO = b"\0\0\0\x17\0\3\0\0user\0postgres\0\0"  # length, protocol 3.0, parameters
_POSTGRES_STARTING = b"\0C57P03\0"


def check(services: Mapping[str, Service], runtime: Runtime, kind: str) -> None:
    for name, service in services.items():
        if service.image and runtime.image is None:
            raise FaultError(
                f"The service {name!r} has an image, which the {kind} sandbox cannot run.",
                "Give it a `command` instead, or use the docker or kubernetes sandbox.",
            )
        if service.port == GATEWAY_PORT:
            raise FaultError(
                f"The service {name!r} has port {GATEWAY_PORT}, which is the gateway's.",
                "Give it another port.",
            )


def launcher(services: Mapping[str, Service], exchange: str, *, merge_stderr: bool) -> list[str]:
    """A prefix for a command line: it starts the `command` services, and then waits for `GO`.

    It uses nothing but the shell. If our process dies first, the command never starts.
    """
    lines = []
    for index, service in enumerate(services.values()):
        if service.command and not service.image:
            notes = shlex.quote(f"{exchange}/{_notes(index)}")
            exports = "".join(f"export {shlex.quote(f'{k}={v}')}; " for k, v in service.env.items())
            start = f"{exports}/bin/sh -c {shlex.quote(service.command)} || : >{notes}.failed"
            # Forked twice, so that the command does not find the service among its children.
            lines.append(f"( ({start}) </dev/null >{notes}.log 2>&1 & )")
    lines.append('read -r _ && exec "$@"' + (" 2>&1" if merge_stderr else ""))
    return ["/bin/sh", "-c", "\n".join(lines), "sandbox"]


async def wait_until_ready(
    services: Mapping[str, Service], site: Site, running: Running, timeout_s: float
) -> None:
    deadline = time.monotonic() + timeout_s
    for index, (name, service) in enumerate(services.items()):
        while not await _is_ready(service, running):
            if service.image:
                state = await running.service(name, _OUTPUT_MAX_BYTES)
            else:
                has_failed = await site.read(f"{_notes(index)}.failed", 1) is not None
                output = await site.read(f"{_notes(index)}.log", _OUTPUT_MAX_BYTES)
                state = ServiceState(has_failed, output or b"")
            if state.has_failed or time.monotonic() > deadline:
                what = "ended and did not open" if state.has_failed else "was too slow to open"
                raise FaultError(
                    f"The service {name!r} {what} port {service.port}: {last_words(state.output)}",
                    "Correct the service in .machinist.toml, or raise sandbox.service_timeout.",
                    kind="transient",
                )
            await asyncio.sleep(_POLL_S)


async def _is_ready(service: Service, running: Running) -> bool:
    # PostgreSQL opens its port early, and then turns clients away until it has started.
    is_postgres = service.port == _POSTGRES_PORT or any(
        word in f"{service.image} {service.command}" for word in ("postgres", "pg_ctl")
    )
    reply = await running.knock(service.port, _POSTGRES_HELLO if is_postgres else b"")
    return reply is not None and _POSTGRES_STARTING not in reply


def _notes(index: int) -> str:
    return f".service-{index}"
