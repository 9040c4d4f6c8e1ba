"""The lines that `doctor` prints. A fault ends its own check and no other, and shows no secret."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from machinist_events.faults import Fault, FaultError
from machinist_screening.secrets import Secrets, held_values
from machinist_screening.text import one_line

_LINE_BYTES_MAX = 2_000


@dataclass
class Line:
    text: str = ""
    mark: Literal["ok", "note", "skip", "FAIL"] = "ok"


@dataclass
class Checkup:
    held: list[str] = field(default_factory=lambda: held_values(os.environ))
    failures: dict[str, Fault] = field(default_factory=dict)

    @contextmanager
    def check(self, subject: str) -> Iterator[Line]:
        """Prints the line once the block has filled it in, or else what went wrong there."""
        line = Line()
        try:
            yield line
        except* (FaultError, OSError) as errors:
            self.failures[subject] = fault = _fault_in(errors)
            line = Line(str(fault), "FAIL")
        self._print(subject, line)

    def skip(self, reason: str, *subjects: str) -> None:
        for subject in subjects:
            self._print(subject, Line(f"Not checked: {reason}.", "skip"))

    def _print(self, subject: str, line: Line) -> None:
        text = Secrets(self.held).redact(f"{subject}: {line.text}")
        print(f"{line.mark:<5} {one_line(text, _LINE_BYTES_MAX)}", flush=True)


def _fault_in(error: BaseException) -> Fault:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, FaultError):
        return error.fault
    return Fault("permanent", str(error), "Put that right, or correct the configuration.")
