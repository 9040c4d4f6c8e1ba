"""Templates. Whatever is printed is escaped, and a character that would hide or steer is shown."""

import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from machinist_events.clock import now_ms
from machinist_events.issue import IssueRef
from machinist_screening.text import cut, one_line

ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1000}


def path_of(issue: IssueRef) -> str:
    return f"/issues/{issue.repository}/{issue.number}"


def page(request: Request, name: str, status: int = 200, /, **facts: Any) -> HTMLResponse:
    template = _environment().get_template(f"{name}.html")
    session = getattr(request.state, "session", None)
    return HTMLResponse(template.render(facts, session=session, page=name), status)


@cache
def asset(name: str) -> bytes:
    return (files("machinist_intake.console") / "static" / name).read_bytes()


def _revealed(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return _UNSEEN.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", value.replace("\r\n", "\n"))


def _duration(ms: int) -> str:
    if ms < 60_000:
        return f"{ms / 1000:.1f} s"
    (unit, size), (lesser, part) = [each for each in _UNITS_MS.items() if each[1] <= ms][:2]
    return f"{ms // size} {unit} {ms % size // part} {lesser}"


def _ago(at_ms: int) -> str:
    ms = now_ms() - at_ms
    ages = (f"{ms // size} {unit} ago" for unit, size in _UNITS_MS.items() if ms >= size > 1000)
    return next(ages, "just now")


def _utc(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1000, UTC):%Y-%m-%d %H:%M:%SZ}"


def _address(path: str, **query: object) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{path}?{given}" if given else path


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("machinist_intake.console"),
        autoescape=True,
        finalize=_revealed,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "ago": _ago,
        "cut": cut,
        "duration": _duration,
        "number": "{:,}".format,
        "one_line": one_line,
        "path": path_of,
        "utc": _utc,
        "web": lambda url: url if url.lower().startswith(("https://", "http://")) else "#",
        "words": lambda name: name.replace("-", " ").capitalize(),
    }
    edition = hashlib.sha256(b"".join(map(asset, ASSETS))).hexdigest()[:12]
    environment.globals |= {"address": _address, "edition": edition}
    return environment
