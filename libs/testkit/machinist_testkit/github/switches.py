"""Faults that a test switches on for chosen requests.

Every matching delay and hook acts on a request, but only the oldest matching error does, so errors
that are set one after another are served one after another.
"""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from http import HTTPStatus
from typing import Literal

from machinist_testkit.github.wire import RefusalError, Reply, Request, json_reply

QUOTA = 5000
SECONDARY_LIMIT = "You have exceeded a secondary rate limit. Please wait before you try again."

type LimitForm = Literal["quota", "retry-after", "secondary", "graphql"]


def quota_headers(remaining: int, reset_in_s: float) -> dict[str, str]:
    return {
        "x-ratelimit-limit": str(QUOTA),
        "x-ratelimit-remaining": str(remaining),
        "x-ratelimit-reset": str(math.ceil(time.time() + reset_in_s)),
    }


@dataclass(frozen=True)
class Effect:
    delay_s: float = 0
    before: Callable[[], object] | None = None
    after: Callable[[], object] | None = None
    reply: Callable[[], Reply] | None = None
    lands: bool = True


class Switch:
    """Chooses requests; one of its methods then says what happens to them."""

    def __init__(
        self, method: str, path: str, containing: str, skip: int, times: int | None
    ) -> None:
        self.hits = 0
        self.effect: Effect | None = None
        self._method = method.upper()
        self._path = path.casefold()
        self._containing = containing.encode()
        self._skip = skip
        self._times = times

    def fail(self, status: int = 500, message: str | None = None) -> Switch:
        """Answers with an error, and the request changes nothing."""
        return self._set(Effect(reply=lambda: _error(status, message), lands=False))

    def fail_after_landing(self, status: int = 502) -> Switch:
        """Carries the request out, then answers with an error."""
        return self._set(Effect(reply=lambda: _error(status, None)))

    def rate_limit(self, form: LimitForm, *, wait_s: int = 1) -> Switch:
        return self._set(Effect(reply=lambda: _limited(form, wait_s), lands=False))

    def delay(self, seconds: float) -> Switch:
        """Waits first. The request lands even if its sender has given up by then."""
        return self._set(Effect(delay_s=seconds))

    def before(self, hook: Callable[[], object]) -> Switch:
        """Calls `hook` first. The request lands afterwards, unless another switch fails it."""
        return self._set(Effect(before=hook))

    def after(self, hook: Callable[[], object]) -> Switch:
        """Calls `hook` once the request has landed and is logged, before the reply is sent."""
        return self._set(Effect(after=hook))

    def off(self) -> None:
        self.effect = None

    def take(self, request: Request) -> bool:
        """Counts the request if it matches, and says whether the effect applies to it."""
        if self.hits == self._times or not (
            fnmatchcase(request.method, self._method)
            and fnmatchcase(request.path.casefold(), self._path)
            and self._containing in request.body
        ):
            return False
        if self._skip:
            self._skip -= 1
            return False
        self.hits += 1
        return True

    def _set(self, effect: Effect) -> Switch:
        self.effect = effect
        return self


class Switchboard:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._switches: list[Switch] = []

    def add(self, switch: Switch) -> Switch:
        with self._lock:
            self._switches.append(switch)
        return switch

    def effects_on(self, request: Request) -> list[Effect]:
        effects: list[Effect] = []
        with self._lock:
            for switch in self._switches:
                effect = switch.effect
                if effect is None or (effect.reply and any(each.reply for each in effects)):
                    continue
                if switch.take(request):
                    effects.append(effect)
        return effects


def _error(status: int, message: str | None) -> Reply:
    return RefusalError(status, message or HTTPStatus(status).phrase).reply


def _limited(form: LimitForm, wait_s: int) -> Reply:
    spent = quota_headers(0, wait_s)
    match form:
        case "quota":
            return RefusalError(403, "API rate limit exceeded", spent).reply
        case "retry-after":
            return RefusalError(429, SECONDARY_LIMIT, {"retry-after": str(wait_s)}).reply
        case "secondary":
            return RefusalError(403, SECONDARY_LIMIT).reply
        case "graphql":
            errors = [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]
            return json_reply({"errors": errors}, 200, spent)
