"""Whose turn it is: by priority, then fairly between repositories, then first come first served."""

from collections import Counter
from collections.abc import Iterator, Mapping

from machinist_events.issue import IssueRef
from machinist_events.status import Status


def line_for_slots(
    statuses: Mapping[IssueRef, Status], slots: int, last_turns: Mapping[str, int]
) -> Iterator[IssueRef]:
    """The queued issues that get the free slots. `last_turns` is greater for those served later."""
    working = Counter(issue.repository for issue, s in statuses.items() if s.is_under_way)
    queued = [issue for issue, s in statuses.items() if not (s.resting or s.is_under_way)]
    # A run's id begins with the time.
    queued.sort(key=lambda issue: (statuses[issue].priority, statuses[issue].run))
    lines: dict[str, list[IssueRef]] = {}  # by repository, with the first in line last
    for issue in reversed(queued):
        lines.setdefault(issue.repository, []).append(issue)
    turns = {name: (False, last_turns.get(name, 0)) for name in lines}  # True for one given here

    def rank(name: str) -> tuple[int, int, tuple[bool, int], str]:
        first = statuses[lines[name][-1]]
        return first.priority, working[name], turns[name], first.run

    for turn in range(min(slots - working.total(), len(queued))):
        name = min(filter(lines.get, lines), key=rank)
        yield lines[name].pop()
        working[name] += 1
        turns[name] = True, turn
