"""A write that failed or was abandoned may still land, on top of a later one. So look again."""

from collections.abc import Iterator
from contextlib import contextmanager

from machinist_events.board import Receipt
from machinist_events.clock import now_ms
from machinist_events.faults import FaultError
from machinist_events.issue import IssueRef

_IN_FLIGHT_MS_MAX = 10_000  # GitHub ends a request that has taken this long


class Doubts:
    def __init__(self, *, takes_over: bool) -> None:
        self._took_over_ms = now_ms() if takes_over else 0
        self._ours_alone: set[IssueRef] = set()
        self._until_ms: dict[IssueRef, int] = {}

    def note_first_showing(self, issue: IssueRef, assigned_ms: int) -> None:
        """The publisher before us has written nothing about an issue that came after it."""
        if self._took_over_ms < assigned_ms < self._took_over_ms + _IN_FLIGHT_MS_MAX:
            self._ours_alone.add(issue)

    @contextmanager
    def writing(self, issue: IssueRef) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, FaultError) or error.fault.kind == "transient":
                self._until_ms[issue] = now_ms() + _IN_FLIGHT_MS_MAX
            raise

    def have_ended(self, issue: IssueRef, receipt: Receipt | None, at_ms: int) -> bool:
        """Whether there was a doubt, and a look at this time shows all that came of it."""
        return 0 < self._end_ms(issue, receipt) <= at_ms

    def recheck_ms(self, issue: IssueRef, receipt: Receipt | None, looked_ms: int) -> int:
        """When a look is due after this one; 0 if none is."""
        inherited_ms = 0 if issue in self._ours_alone else self._took_over_ms + _IN_FLIGHT_MS_MAX
        if (end_ms := max(self._end_ms(issue, receipt), inherited_ms)) > looked_ms:
            return end_ms
        self._until_ms.pop(issue, None)
        return 0

    def _end_ms(self, issue: IssueRef, receipt: Receipt | None) -> int:
        return max(self._until_ms.get(issue, 0), receipt.recheck_ms if receipt else 0)
