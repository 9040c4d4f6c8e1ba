"""A full disk is waited out, and whoever watches is told so: once a minute, not once a write."""

import logging
import math
import re
from dataclasses import dataclass

import nats.errors

from machinist_events.clock import steady_s

_NO_ROOM = re.compile("no space left|quota exceeded|insufficient (storage )?resources")
_SAY_EVERY_S = 60
_logger = logging.getLogger(__name__)


@dataclass
class _Times:
    met_at: float = -math.inf
    said_at: float = -math.inf


_last = _Times()  # of this process


class FullDiskError(nats.errors.Error):
    """An outage like any other, except that it has been complained of already."""

    def __str__(self) -> str:
        return "its disk is full"


def check(refusal: str) -> None:
    """Raises `FullDiskError` if that is why NATS refused a write."""
    if _NO_ROOM.search(refusal):
        complain()
        raise FullDiskError


def was_met_since(at: float) -> bool:
    return _last.met_at > at


def complain() -> None:
    _last.met_at = steady_s()
    if _last.met_at - _last.said_at >= _SAY_EVERY_S:
        _last.said_at = _last.met_at
        _logger.error(
            "The disk of Machinist's home, or of NATS, is full. Make room, and the work will go "
            "on; a NATS of your own may also need a restart."
        )
