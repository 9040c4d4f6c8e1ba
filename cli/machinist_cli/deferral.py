"""`lazy import` for a package that somebody else's code imports, and may never use."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def defer(name: str) -> None:
    """From now on, importing the package costs nothing until one of its attributes is read."""

    def load(attribute: str) -> object:
        if sys.modules.get(name) is stand_in:
            sys.modules.pop(name, None)
        return getattr(import_module(name), attribute)

    stand_in = ModuleType(name)
    vars(stand_in).update(__spec__=find_spec(name), __getattr__=load)
    sys.modules.setdefault(name, stand_in)
