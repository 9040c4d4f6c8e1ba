"""What a request's address names. Whatever is malformed gets an answer that says so."""

import re

from starlette.exceptions import HTTPException
from starlette.requests import Request

from machinist_events.issue import IssueRef
from machinist_intake.jobs import NAME

NOWHERE = "There is no such page. Check the address, or go back to the board."


def issue_in(request: Request) -> IssueRef:
    owner, name, number = (request.path_params[key] for key in ("owner", "name", "number"))
    if not (re.fullmatch(NAME, owner) and re.fullmatch(NAME, name) and is_count(number)):
        raise HTTPException(404, NOWHERE)
    return IssueRef(f"{owner}/{name}", int(number))


def count_in(request: Request, name: str) -> int:
    """0 if it is not given."""
    if not is_count(given := request.query_params.get(name) or "0"):
        raise HTTPException(400, f"`{name}` is not a whole number. Correct the address.")
    return int(given)


def is_count(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,15}", text))
