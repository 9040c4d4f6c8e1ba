"""Damage to the file in which NATS keeps the logs, as a failing disk would do it."""

import re

from machinist_events.issue import IssueRef


def flip_a_byte(home, issue, record):
    """In the text of one of an issue's commits, counted as in a list."""
    [block] = home.glob("nats/jetstream/*/streams/MACHINIST_LOG/msgs/*.blk")
    subject = f"machinist.log.{IssueRef(issue.repository.full_name, issue.number).key}"
    data = bytearray(block.read_bytes())
    # A record is its subject, the length of its headers, those, and the text.
    pattern = re.escape(subject.encode()) + rb'(?s:.{4}NATS/1\.0.*?)"type":"'
    data[list(re.finditer(pattern, data))[record].end()] ^= 1
    block.write_bytes(data)
