"""Runs one command, and turns whatever ends it into one line and an exit code."""

import asyncio
import logging
import signal
import sys
from argparse import Namespace
from collections.abc import Coroutine
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

from machinist_cli import logs
from machinist_cli.terminal import complain, is_collected, say
from machinist_config.settings import find_home
from machinist_events.faults import FaultError
lazy from machinist_telemetry.environment import exporting

_HOLD_SERVICES = ("run", "start", "serve", "worker", "cancel", "action", "demo")
_logger = logging.getLogger(__name__)


def execute(arguments: Namespace) -> int:
    logs.set_up(arguments.name)
    try:
        command = import_module(f"machinist_cli.commands.{arguments.name}")
        with _telemetry(arguments):
            return asyncio.run(_interruptible(command.main(arguments)))
    except asyncio.CancelledError:
        complain("Interrupted." + (" Run it again to go on." if arguments.name == "run" else ""))
        return 130
    except Exception as error:
        return _explain(error)


def _telemetry(arguments: Namespace) -> AbstractContextManager[None]:
    if arguments.name not in _HOLD_SERVICES:
        return nullcontext()
    # Outside any service's scope there is only signing in to GitHub, and polling it.
    shared = "agent-runner" if arguments.name == "worker" else "intake"
    return exporting(getattr(arguments, "service", shared), say)


async def _interruptible(command: Coroutine[Any, Any, int]) -> int:
    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(command)

    def interrupt(number: int) -> None:
        task.cancel()
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)  # a second one ends us at once, which is safe too

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # under nohup
            loop.add_signal_handler(number, interrupt, number)
    return await task


def _explain(error: BaseException) -> int:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    match error:
        case FaultError(fault=fault):
            complain(str(fault))
            return 2 if fault.kind == "permanent" else 1
        case BrokenPipeError():
            sys.stdout = None  # or Python would complain of it once more, at exit
        case OSError(strerror=str(cause)):
            where = f"{error.filename}: " if error.filename else ""
            complain(f"{where}{cause}. Put that right, then try again.")
        case _:
            _logger.error("the command failed", exc_info=error)
            what = type(error).__name__ if is_collected() else repr(error)
            complain(f"Unexpected {what}. See {find_home()}/machinist.log, and try again.")
    return 1
