"""How often a service looks for cycles of garbage."""

import gc

_OBJECTS_BETWEEN_LOOKS = 50_000


def collect_seldom() -> None:
    """Steps in flight hold more objects than Python's default allows for, and few of them cycles.

    So under load it would walk them again and again, and find nothing.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_LOOKS)
