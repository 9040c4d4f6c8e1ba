"""Statuses for a person to read, on standard output."""

import json
import re
from collections.abc import Sequence

import msgspec

from machinist_events.status import Status
from machinist_screening.text import one_line, plain

_MARGIN = 14
_PAST_ASCII = re.compile(r"[^\x00-~]+")


def print_json(value: object) -> None:
    """In ASCII, so with no control codes."""
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    if not text.isascii() or "\x7f" in text:
        text = _PAST_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)
    print(text)


def print_status(status: Status) -> None:
    checks = (f"{'passed' if c.passed else 'failed'}: {c.name}" for c in status.checks)
    tokens = (f"{role}: {each.total:,}" for role, each in status.tokens.items())
    rows = {
        "Issue": f"{status.issue}  {one_line(status.title)}",
        "Job": status.job,
        "State": status.label,
        "Pull request": status.pull_request,
        "Head": status.head_sha and f"{status.head_sha} on {status.branch}",
        "Repairs": str(status.repairs),
        "Review": status.review,
        "Checks": "\n".join(checks),
        "Tokens": "\n".join(tokens),
        "Reason": status.reason,
        "Next": status.next_action,
    }
    for name, value in rows.items():
        if value:
            print(f"{name:<{_MARGIN}}" + plain(value).replace("\n", "\n" + " " * _MARGIN))


def print_table(statuses: Sequence[Status]) -> None:
    rows = [("ISSUE", "STATE", "REPAIRS", "PULL REQUEST", "TITLE")] + [
        (s.name, s.label, str(s.repairs), s.pull_request or "-", one_line(s.title, 80))
        for s in statuses
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"%-{width}s" for width in widths[:-1]) + "  %s"
    print("\n".join((layout % row).rstrip() for row in rows))
