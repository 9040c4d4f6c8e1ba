"""The bounds. A path may hold any number of moves of the free themes, and so many surprises."""

from itertools import product

from msgspec import Struct

from tests.core.table import policy


class Scope(Struct, frozen=True):
    free: tuple[str, ...]
    surprises: int
    policies: tuple
    twin_every: int = 8  # one state in so many is compared with another of its shape


def policies(strikes=(3,), ci=(False, True), checks=(False, True), attempts=3):
    return tuple(
        policy(strikes=count, push_starts_ci=starts, expects_checks=expects, attempts_max=attempts)
        for count, starts, expects in product(strikes, ci, checks)
    )
