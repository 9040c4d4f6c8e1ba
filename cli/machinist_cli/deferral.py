"""`lazy import` for what our libraries import, and most commands never use."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def spare_unused() -> None:
    _defer("aiohttp")  # NATS's client has it for WebSockets
    _defer("jwt")  # githubkit has it for Apps
    # httpx's own command line, which it does without when the import fails.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]


def _defer(name: str) -> None:
    """From now on, importing the package costs nothing until one of its attributes is read."""

    def load(attribute: str) -> object:
        if sys.modules.get(name) is stand_in:
            sys.modules.pop(name, None)
        return getattr(import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in).update(__spec__=find_spec(name), __getattr__=load)
    sys.modules.setdefault(name, stand_in)
