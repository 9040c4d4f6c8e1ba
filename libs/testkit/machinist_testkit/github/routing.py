"""Tables of REST endpoints. The first route that fits a request answers it."""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote

from machinist_testkit.github.wire import Json, Reply

PLACEHOLDERS = frozendict(number=r"([0-9]{1,18})", name=r"([^/]+)", ref=r"(.+)")

type Handler = Callable[..., Json | list[Json] | Reply]


class Route(NamedTuple):
    method: str
    pattern: re.Pattern[str]
    status: int
    needs: str | None  # the permission that a narrowed token must have
    handler: Handler


class Routes(list[Route]):
    def add(
        self, method: str, template: str, status: int = 200, *, needs: str | None = None
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            pattern = re.compile(template.format_map(PLACEHOLDERS))
            self.append(Route(method, pattern, status, needs, handler))
            return handler

        return register

    def find(self, method: str, raw_path: str) -> tuple[Route, list[str]] | None:
        for route in self:
            if route.method == method and (found := route.pattern.fullmatch(raw_path)):
                return route, [unquote(each) for each in found.groups()]
        return None
