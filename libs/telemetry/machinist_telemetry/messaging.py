"""Spans for messages on NATS, as the messaging conventions name them."""

from contextlib import AbstractContextManager
from typing import Literal

from machinist_telemetry.spans import Kind, Span, span

type Operation = Literal["send", "process"]

_KINDS: frozendict[Operation, Kind] = frozendict({"send": "PRODUCER", "process": "CONSUMER"})


def message_span(operation: Operation, template: str, subject: str) -> AbstractContextManager[Span]:
    """`template` is the subject less the parts that name a lane, an issue or a step."""
    about = {
        "messaging.system.name": "nats",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.template": template,
        "messaging.destination.name": subject,
    }
    return span(f"{operation} {template}", about, _KINDS[operation])
