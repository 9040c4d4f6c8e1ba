"""The one renderer of published text: our literals are Markdown, and every value stays text."""

import re
from collections.abc import Callable, Iterable, Iterator
from string.templatelib import Interpolation, Template, convert

from machinist_screening import escaping
from machinist_screening.text import plain
from machinist_screening.triggers import BREAK, break_after, inert


class Markdown(str):
    """Text that is safe to publish as it is. Any `str` operation on it gives untrusted text."""

    __slots__ = ()


def _apart(show: Callable[[str], str]) -> Callable[[str], str]:
    # Without blank lines, a block would be read as part of the HTML or the list around it.
    return lambda text: f"\n\n{show(text)}\n\n"


_FORMATS: frozendict[str, Callable[[str], str]] = frozendict(
    {
        "": escaping.inline,
        "code": escaping.code,
        "url": escaping.url,
        "block": _apart(escaping.block),
        "prose": _apart(escaping.prose),
        "quote": _apart(escaping.quote),
    }
)
_TRAILER = re.compile(r"(?<=\n)[A-Za-z0-9]++-(?=[A-Za-z0-9-]++[ \t]*+:)")
_FENCE = re.compile(r"`{3,}+(?!.*`)|~{3,}+")
_CUT_NOTICE = "\n*The rest was cut to fit GitHub's size limit.*\n"


def render(template: Template) -> Markdown:
    """Fill a t-string. A value's format spec is none, code, block, prose, quote or url.

    Any other spec is Python's own, as in `{tokens:,}`, and its result is shown inline.
    """
    pieces: list[str] = []
    newlines = 0
    for piece in _pieces(template):
        # Blocks bring their own blank lines; one is enough.
        leading = len(piece) - len(piece.lstrip("\n"))
        piece = piece[min(leading, max(0, newlines + leading - 2)) if newlines else 0 :]
        trailing = len(piece) - len(piece.rstrip("\n"))
        newlines = trailing + (newlines if trailing == len(piece) else 0)
        pieces.append(piece)
    return Markdown("".join(pieces))


def defuse(text: str) -> str:
    """Make a whole title or commit message safe. Add our own trailers afterwards."""
    return break_after(_TRAILER, inert(plain(text)))


def fit(body: Markdown, bytes_max: int) -> Markdown:
    """Cut a body at a line, close what that leaves open, and say so."""
    if len(body.encode()) <= bytes_max:
        return body
    if bytes_max < len(_CUT_NOTICE):
        raise ValueError(f"{bytes_max} bytes leave no room to state a cut")
    kept: list[str] = []
    ending, size_bytes = _CUT_NOTICE, 0
    for line, closers in _lines_with_closers(body):
        size_bytes += len(line.encode())
        if size_bytes + len(closers) + len(_CUT_NOTICE) > bytes_max:
            break
        kept.append(line)
        ending = closers + _CUT_NOTICE
    return Markdown("".join(kept) + ending)


def _pieces(template: Template) -> Iterator[str]:
    follows_value = False
    for part in template:
        piece = part if isinstance(part, str) else _shown(part)
        if not piece:
            continue
        is_value = not isinstance(part, str) and not isinstance(piece, Markdown)
        if is_value and follows_value and not piece.startswith("\n"):
            yield BREAK  # two harmless halves must not join into a trigger
        yield piece
        follows_value = is_value and not piece.endswith("\n")


def _shown(part: Interpolation[object]) -> str:
    value, spec = convert(part.value, part.conversion), part.format_spec
    if isinstance(value, Markdown):
        return value
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        items = list(value)
        return Markdown("\n".join(_shown(Interpolation(item, "", None, spec)) for item in items))
    if spec in _FORMATS:
        return _FORMATS[spec](plain(str(value)))
    return escaping.inline(plain(format(value, spec)))


def _lines_with_closers(body: str) -> Iterator[tuple[str, str]]:
    """Each line, with the text that closes all that is open after it."""
    closer, depth = "", 0
    for line in body.split("\n"):
        if closer == "-->":
            closer = "" if closer in line else closer
        elif closer:
            closer = "" if line.startswith(closer) else closer
        elif fence := _FENCE.match(line):
            closer = fence[0]
        elif line.startswith("<!--") and "-->" not in line:
            closer = "-->"
        else:
            depth += line.count("<details") - line.count("</details")
        yield f"{line}\n", (f"{closer}\n" if closer else "") + "\n</details>\n" * depth
