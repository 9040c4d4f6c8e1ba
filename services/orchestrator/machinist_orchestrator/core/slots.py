"""Whose turn it is: by priority, then fairly between repositories, then first come first served."""

from collections import Counter
from collections.abc import Mapping

from machinist_events.issue import IssueRef
from machinist_events.status import Status, label_of


def next_in_line(
    statuses: Mapping[IssueRef, Status], slots: int, last_turns: Mapping[str, int]
) -> IssueRef | None:
    """The queued issue that gets a free slot. `last_turns` is greater for those served later."""
    queued = [issue for issue, status in statuses.items() if status.label == label_of("queued")]
    unfinished = Counter(issue.repository for issue, s in statuses.items() if not s.resting)
    working = unfinished - Counter(issue.repository for issue in queued)
    if working.total() >= slots:
        return None

    def rank(issue: IssueRef) -> tuple[int, int, int, str]:
        status, name = statuses[issue], issue.repository
        assigned_at = status.run  # its id begins with the time
        return status.priority, working[name], last_turns.get(name, 0), assigned_at

    return min(queued, key=rank, default=None)
