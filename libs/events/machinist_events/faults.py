"""What went wrong, and what to do about it. A fault is never a verdict on the code."""

from typing import Literal

from msgspec import Struct

type FaultKind = Literal[
    "transient",  # may pass by itself: retried a bounded number of times
    "permanent",  # needs a person: never retried
    "limit",  # a rate or usage limit: a pause that uses up no attempt
]


class Fault(Struct, frozen=True, omit_defaults=True):
    kind: FaultKind
    cause: str
    remedy: str
    pause_s: float = 0

    def __str__(self) -> str:
        return f"{self.cause.rstrip('.')}. {self.remedy}"


class FaultError(Exception):
    """Raised wherever work cannot go on. Both texts are sentences that a user will read."""

    def __init__(
        self, cause: str, remedy: str, *, kind: FaultKind = "permanent", pause_s: float = 0
    ) -> None:
        self.fault = Fault(kind, cause, remedy, pause_s)
        super().__init__(str(self.fault))


class NoRecordError(FaultError):
    def __init__(self, what: object) -> None:
        super().__init__(
            f"There is no record of {what}", "Run or submit it first, or check MACHINIST_HOME."
        )


def fault_of(error: Exception) -> Fault:
    """An error that nobody foresaw may yet pass by itself."""
    if isinstance(error, FaultError):
        return error.fault
    return Fault("transient", f"Unexpected {error!r}", "See machinist.log in Machinist's home.")
