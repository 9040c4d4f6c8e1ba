"""Where log records go: to machinist.log as JSON Lines, and from a server to standard error too."""

import logging
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from typing import override

from machinist_cli.terminal import collect, say
from machinist_config.settings import find_home
from machinist_telemetry.logs import DiscreetJsonLines, JsonLines
lazy from machinist_events.issue import IssueRef
lazy from machinist_events.queue import Ticket


class _LogFile(RotatingFileHandler):
    @override
    def _open(self) -> TextIOWrapper:
        find_home().mkdir(mode=0o700, parents=True, exist_ok=True)
        return super()._open()


class _Narrator(logging.Handler):
    """Nobody waits on a server's exit code, so a person who watches it is told its warnings."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def set_up(command: str) -> None:
    file = _LogFile(find_home() / "machinist.log", maxBytes=5_000_000, backupCount=1, delay=True)
    file.setFormatter(JsonLines())
    handlers: list[logging.Handler] = [file]
    if command == "serve":  # a pod, whose output goes to a collector of logs
        handlers.append(collected := logging.StreamHandler())
        collected.setFormatter(DiscreetJsonLines(IssueRef, Ticket))
        collect()
        logging.captureWarnings(True)
    elif command in ("start", "worker"):
        handlers.append(_Narrator())
    else:  # by name, because the module would bring NATS's client with it
        logging.getLogger("machinist_events.full_disk").addHandler(_Narrator())
    logging.basicConfig(handlers=handlers)
    logging.raiseExceptions = False
