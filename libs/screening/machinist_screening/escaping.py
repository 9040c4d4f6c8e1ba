"""The ways of showing untrusted text in Markdown. None reaches beyond the place it is given.

Escapes are entities, because a backslash is no escape inside `<summary>`.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from urllib.parse import quote as percent_encode

from machinist_screening.triggers import BREAK, break_after, disarm, inert, seal

FENCE = "```"

_CODE_SPAN = re.compile(r"(?<!`)(``?)(?!`)(.+?)(?<!`)\1(?!`)")
_INLINE_SYNTAX = re.compile(
    r"""
      [`|] | (?<![ ])\* | \*(?![ ]) | \\(?![\w ]) | \\(?=_)
    | (?<![ _~]) [_~]++ (?![^\W_])   # only a run that could close, so `_private` stays as it is
    """,
    re.VERBOSE,
)
_BRACKETS = re.compile(r"(?P<pair>\[[^\[\]]*+\])|[\[\]]")
_ENTITIES = str.maketrans({mark: f"&#x{ord(mark):x};" for mark in "`|*\\_~[]"})

_LIST_MARKER = r"(?:[-+*]|\d{1,9}[.)])(?:[ \t]|$)"
# Headings, fences, formulas, rules, underlines, link definitions and alerts, but not task boxes.
_STRUCTURE = r"\#{1,6}(?:[ \t]|$)|```|~~~|\$\$|[-=*_][-=*_ \t]*+$|\[(?![ xX]\] )"
_STARTS_BLOCK = re.compile(rf"{_STRUCTURE}|{_LIST_MARKER}|>|:?-++:?$")
_BEFORE_STRUCTURE = re.compile(rf"^(?:[ \t>]|(?:[-+*]|\d{{1,9}}[.)])[ \t])*+(?={_STRUCTURE})")
_BEFORE_FENCE = re.compile(rf"^[ \t]*+(?={FENCE})", re.MULTILINE)
_HEADING = re.compile(r" {0,3}#{1,6}[ \t]++(.+)")
_OPENS_FENCE = re.compile(rf"([ \t]*+(?:{_LIST_MARKER})?)(`{{3,}}+|~{{3,}}+)([^`]*+)")
# GitHub draws these instead of showing them, and a drawing can load images.
_DRAWN = frozenset({"geojson", "math", "mermaid", "stl", "suggestion", "topojson"})


def inline(text: str) -> str:
    """One line that shows every character, and keeps the author's code spans."""
    text = " ".join(text.split())
    shown = "".join(
        _span(piece[2]) if isinstance(piece, re.Match) else _literal(piece)
        for piece in _pieces(inert(text))
    )
    before = BREAK if _STARTS_BLOCK.match(shown) else ""
    # Our next character could complete an image, a tag, an entity or a link.
    after = BREAK if text.endswith(("!", "<", "&", "]")) else seal(text)
    return before + shown + after


def code(text: str) -> str:
    """A code span."""
    text = " ".join(text.splitlines()).strip()
    return _span(inert(text)) + seal(text)


def block(text: str, language: str = "") -> str:
    """A fenced block. A longer fence would not hold: GitHub's parser counts only to 255."""
    body = break_after(_BEFORE_FENCE, disarm(text)).removesuffix("\n")
    return f"{FENCE}{language}\n{body}\n{FENCE}"


def prose(text: str) -> str:
    """Paragraphs, lists, emphasis, code and tables, with headings reduced to bold lines."""
    shown = "\n".join(_prose_lines(iter(text.strip().split("\n")))).strip("\n")
    return shown if shown.endswith(f"\n{FENCE}") else shown + seal(text)


def quote(text: str) -> str:
    """Prose in a block quote."""
    return "\n".join(f"> {line}" if line else ">" for line in prose(text).split("\n"))


def url(text: str) -> str:
    """A link's target; nothing unless it is a web address."""
    address = text.strip()
    is_web = address.lower().startswith(("https://", "http://"))
    return percent_encode(address, safe="%/:?=&#+,") if is_web else ""


def _pieces(line: str) -> Iterator[str | re.Match[str]]:
    """The line's code spans, and the text around them."""
    position = 0
    for span in _CODE_SPAN.finditer(line):
        yield line[position : span.start()]
        yield span
        position = span.end()
    yield line[position:]


def _with_entities(text: str) -> str:
    """Outside code an entity does the break's job, and copies cleanly."""
    return text.replace(f"&{BREAK}", "&amp;").replace(f"<{BREAK}", "&lt;")


def _literal(text: str) -> str:
    text = _INLINE_SYNTAX.sub(lambda found: found[0].translate(_ENTITIES), _with_entities(text))
    return _BRACKETS.sub(lambda found: found["pair"] or found[0].translate(_ENTITIES), text)


def _span(text: str) -> str:
    # No spelling of a pipe inside a span reads right both in a table and out of one.
    return "|".translate(_ENTITIES).join(map(_ticked, text.split("|")))


def _ticked(text: str) -> str:
    if "`" not in text:
        return f"`{text}`" if text else ""
    return f"`` {re.sub('`(?=`)', f'`{BREAK}', text)} ``"


def _prose_lines(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if opening := _OPENS_FENCE.fullmatch(line):
            # At the margin a fence is a fence, whatever list or quote came before it.
            yield _fenced(opening, lines)
        elif heading := _HEADING.fullmatch(line):
            yield f"\n**{inline(heading[1])}**\n"
        else:
            yield _prose_line(line)


def _fenced(opening: re.Match[str], lines: Iterator[str]) -> str:
    indent, fence, language = len(opening[1]), opening[2], opening[3].strip().lower()
    closing = re.compile(rf"[ \t]*+{fence[0]}{{{len(fence)},}}+[ \t]*+")
    body = takewhile(lambda line: not closing.fullmatch(line), lines)
    is_shown = re.fullmatch(r"[a-z+]{1,20}", language) and language not in _DRAWN
    text = "\n".join(line[:indent].lstrip() + line[indent:] for line in body)
    return block(text, language if is_shown else "")


def _prose_line(line: str) -> str:
    shown = break_after(_BEFORE_STRUCTURE, inert(line.rstrip()))
    if line.startswith(("    ", "\t")):  # may be code, where an entity would show
        return shown
    return "".join(
        piece[0] if isinstance(piece, re.Match) else _with_entities(piece)
        for piece in _pieces(shown)
    )
