"""The bounds. A path may hold any number of moves of the free themes, and so many surprises."""

from itertools import product

from msgspec import Struct

from tests.core.table import policy


class Scope(Struct, frozen=True):
    free: tuple[str, ...]
    surprises: int
    policies: tuple
    twin_every: int = 8  # one state in so many is compared with another of its shape

    def __str__(self):
        free = f"any {' and '.join(self.free)}, " if self.free else ""
        varied = (
            f"{key} {'/'.join(sorted({str(getattr(each, key)).lower() for each in self.policies}))}"
            for key in ("strikes", "attempts_max", "push_starts_ci", "expects_checks")
        )
        return f"{free}surprises up to {self.surprises}; {', '.join(varied)}"


def policies(strikes=(3,), ci=(False, True), checks=(False, True), attempts=3):
    return tuple(
        policy(strikes=count, push_starts_ci=starts, expects_checks=expects, attempts_max=attempts)
        for count, starts, expects in product(strikes, ci, checks)
    )


EVERY_POLICY = policies(strikes=(1, 2, 3, 4))
_STRICT = {"ci": (True,), "checks": (True,)}
_PLAIN = {"ci": (False,), "checks": (False,)}

QUICK_PATHS = 40
QUICK = (
    Scope((), 1, policies(), twin_every=1),
    Scope((), 2, policies(strikes=(1,), attempts=1, **_PLAIN)),
    Scope(("results", "people"), 0, policies(**_STRICT)),
    Scope(("order", "checks"), 0, policies(ci=(True,))),
    Scope(("order", "verdicts"), 0, policies(strikes=(2,), ci=(True,), checks=(False,))),
    Scope(("faults",), 0, policies(attempts=2, ci=(True,), checks=(False,))),
)

DEEP_PATHS = 300
DEEP = (
    Scope((), 2, policies(strikes=(1, 3))),
    Scope(("order",), 1, policies(**_STRICT), twin_every=1),
    Scope(("order", "verdicts"), 0, policies(checks=(False,))),
    Scope(("order", "checks", "results", "people"), 0, policies(**_STRICT)),
    Scope(("order", "faults"), 0, policies(attempts=2, ci=(True,), checks=(False,))),
    Scope(("assignments", "resumptions"), 0, policies(strikes=(2,), **_PLAIN)),
    Scope((), 3, policies(strikes=(2,), attempts=2, **_STRICT)),
)
