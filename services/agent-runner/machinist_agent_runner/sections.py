"""The sections of a specified issue. They are known by their headings, which outlive any edit."""

import html
import re
from itertools import pairwise

lazy from markdown_it import MarkdownIt

from machinist_screening.invisible import without_invisible
from machinist_screening.text import unix_lines

HEADINGS = frozendict(
    problem="Problem",
    acceptance_criteria="Acceptance criteria",
    non_goals="Non-goals",
    checklist="Self-review checklist",
    questions="Open questions",
    request="Request",
    answers="Answers",
)
_LISTS = ("acceptance_criteria", "non_goals", "checklist")
_BULLET = re.compile(r"\s*+(?:[-+*]|\d{1,9}[.)])(?:\s++|$)(?:\[[ xX]\](?:\s++|$))?")
_CODE_OR_ENTITY = re.compile(r"(?<!`)(`++).+?(?<!`)\1(?!`)|(?P<entity>&#?\w{1,8};)", re.DOTALL)


def sections_of(body: str) -> dict[str, list[str] | str]:
    """Empty unless the body has both a problem and acceptance criteria under those headings."""
    texts = _texts(body)
    lists = {name: list(map(_unescaped, items_of(texts.get(name, "")))) for name in _LISTS}
    if not (texts.get("problem") and lists["acceptance_criteria"]):
        return {}
    return {"problem": _unescaped(texts["problem"]), **lists}


def section_named(heading: str) -> str | None:
    """Whatever the heading's letter case, spacing and punctuation."""
    return _NAMES.get(_letters(heading))


def items_of(text: str) -> list[str]:
    """A list's items, each on one line. An indented line goes on with the item above it."""
    items: list[list[str]] = []
    for line in filter(str.strip, text.split("\n")):
        if bullet := _BULLET.match(line):
            items.append(line[bullet.end() :].split())
        elif items and line[0].isspace():
            items[-1] += line.split()
        else:
            items.append(line.split())
    return [" ".join(words) for words in items if words]


def _texts(body: str) -> dict[str, str]:
    source = without_invisible(unix_lines(body))
    lines = source.split("\n")
    tokens = MarkdownIt("commonmark").disable("inline").parse(source)
    headings = [
        (section_named(text.content), opening.map[0], opening.map[1])
        for opening, text in pairwise(tokens)
        if opening.type == "heading_open" and opening.level == 0 and opening.map
        if opening.tag in ("h1", "h2") or section_named(text.content)
    ]
    texts: dict[str, str] = {}
    for (name, _, start), (_, end, _) in pairwise([*headings, (None, len(lines), 0)]):
        if name == "request":
            break  # the rest is quoted, and may hold headings of its own
        if name:
            texts.setdefault(name, "\n".join(lines[start:end]).strip())
    return texts


def _unescaped(text: str) -> str:
    return _CODE_OR_ENTITY.sub(lambda it: html.unescape(it[0]) if it["entity"] else it[0], text)


def _letters(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


_NAMES = {_letters(text): name for name, heading in HEADINGS.items() for text in (name, heading)}
