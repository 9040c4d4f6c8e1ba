"""Spans for messages on NATS, as the messaging conventions name them."""

from contextlib import AbstractContextManager
from datetime import datetime
from typing import Literal

from machinist_telemetry.outlets import OUTLETS
from machinist_telemetry.spans import UNRECORDED, Kind, Span, span

type Operation = Literal["send", "process"]

_KINDS: frozendict[Operation, Kind] = frozendict({"send": "PRODUCER", "process": "CONSUMER"})


def message_span(operation: Operation, subject: str) -> AbstractContextManager[Span]:
    """The span's name leaves out the parts of the subject that name a lane, an issue or a step."""
    if not OUTLETS.spans:
        return UNRECORDED
    prefix, purpose, _lane, service, _ = subject.split(".", 4)
    template = f"{prefix}.{purpose}.{service}"
    about = {
        "messaging.system.name": "nats",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.template": template,
        "messaging.destination.name": subject,
    }
    return span(f"{operation} {template}", about, _KINDS[operation])


def waited(subject: str, since: datetime) -> None:
    about = {"messaging.system.name": "nats", "messaging.destination.name": subject}
    with span("queue wait", about, since_ns=round(since.timestamp() * 1e9)):
        pass
