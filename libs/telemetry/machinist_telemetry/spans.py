"""Spans of work under way. None leaves before its parent, so a killed process leaves no orphan.

A span is held until the outermost one of its scope ends. An error is recorded by its class alone,
because a message can quote a secret, an issue or an agent.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, override

from machinist_telemetry.context import Scope, current_scope
from machinist_telemetry.outlets import OUTLETS, SpanOutlet

type Attributes = Mapping[str, str | int | float | None]  # None is left out
type Kind = Literal["INTERNAL", "CLIENT", "PRODUCER", "CONSUMER"]

HELD_MAX = 1_000  # spans under one outermost span; later ones are dropped


@dataclass(slots=True, kw_only=True)
class Span:
    name: str
    service: str
    start_ns: int
    end_ns: int = 0
    kind: Kind = "INTERNAL"
    attributes: dict[str, str | int | float | None] = field(default_factory=dict)
    trace_id: str = ""
    span_id: str = field(default_factory=lambda: secrets.token_hex(8))
    parent_id: str | None = None

    def note(self, attributes: Attributes) -> None:
        """A span that is given an `error.type` has failed."""
        self.attributes |= attributes


class _Unrecorded(Span):
    @override
    def note(self, attributes: Attributes) -> None: ...


@dataclass(frozen=True, slots=True)
class Place:
    """Where a new span goes: under which parent, and among which spans that are held."""

    scope: Scope
    parent: Span | None
    held: list[Span]


_place: ContextVar[Place | None] = ContextVar("place", default=None)
UNRECORDED = nullcontext(_Unrecorded(name="", service="", start_ns=0))


def here() -> Place | None:
    """For work that another task will do on this one's behalf."""
    if OUTLETS.spans is None or (scope := current_scope()) is None:
        return None
    place = _place.get()
    return place if place and place.scope is scope else Place(scope, None, [])


def span(
    name: str,
    attributes: Attributes = frozendict(),
    kind: Kind = "INTERNAL",
    *,
    since_ns: int | None = None,
    at: Place | None = None,
) -> AbstractContextManager[Span]:
    if (outlet := OUTLETS.spans) is None or (place := at or here()) is None:
        return UNRECORDED
    if len(place.held) >= HELD_MAX:
        return UNRECORDED
    started = Span(
        name=name,
        service=place.scope.service,
        start_ns=since_ns or time.time_ns(),
        kind=kind,
        attributes=dict(attributes),
        parent_id=place.parent.span_id if place.parent else None,
    )
    return _recording(started, place, outlet)


@asynccontextmanager
async def entering[T](
    name: str, attributes: Attributes, manager: AbstractAsyncContextManager[T]
) -> AsyncIterator[T]:
    """Use `manager`, with a span for the time that it takes to enter."""
    async with AsyncExitStack() as stack:
        with span(name, attributes):
            entered = await stack.enter_async_context(manager)
        yield entered


@contextmanager
def _recording(started: Span, place: Place, outlet: SpanOutlet) -> Iterator[Span]:
    held = place.held if place.parent else []
    held.append(started)
    try:
        with _place.set(Place(place.scope, started, held)):
            yield started
    except asyncio.CancelledError:
        started.note({"machinist.interrupted": True})
        raise
    except Exception as error:
        started.note({"error.type": started.attributes.get("error.type") or type(error).__name__})
        raise
    finally:
        started.end_ns = max(started.start_ns, time.time_ns())  # another's clock may be ahead
        if place.parent is None and (anchor := place.scope.anchor):
            started.parent_id = anchor.span_id
            for each in held:
                each.trace_id, each.end_ns = anchor.trace_id, each.end_ns or started.end_ns
            outlet.send(held)
