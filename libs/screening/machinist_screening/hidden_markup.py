"""Removes the markup that hides words within one block: comments, attributes, titles, images."""

import html
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container

from machinist_screening.invisible import without_invisible

IMAGE_NOTE = "[There was an image here, which the agent cannot see.]"
TAG_NAME_CHARACTERS_MAX = 30

_SPACE = r"(?:[ \t]|\n[ \t>]*+)"  # a block's later lines still carry their quote marks
_ATTRIBUTE = rf"""{_SPACE}++ [A-Za-z_:][\w.:-]*+
    (?: {_SPACE}*+ = {_SPACE}*+ (?: [^\s"'=<>`]++ | '[^']*+' | "[^"]*+" ) )?"""
_ENTITY = r"(?P<entity> &\#?\w{1,32}; )"
_IN_MARKDOWN = re.compile(
    rf"""
      \\[!-/:-@\[-`{{-~] | (?P<ticks> `++ ) | (?P<opens> !?\[ ) | (?P<closes> \] ) | {_ENTITY}
    | <[A-Za-z][A-Za-z0-9+.-]{{1,31}}:[^\s<>]*+>
    | (?P<aside> <!-- | <\? | <!\[CDATA\[ | <!(?=[A-Za-z]) )
    | (?P<tag> </? (?P<name>[A-Za-z][A-Za-z0-9-]*+) (?:{_ATTRIBUTE})*+ {_SPACE}*+ /?> )
    """,
    re.VERBOSE | re.ASCII,
)
# A browser reads an HTML block, and forgives what Markdown would not.
_IN_HTML = re.compile(
    rf"""
      {_ENTITY} | (?P<aside> <!-- | <[!?] | </(?![A-Za-z]) )
    | (?P<tag> </? (?P<name>[A-Za-z][^\s/>]*+)
        (?: =\s*+"[^"]*+"? | =\s*+'[^']*+'? | [^>] )*+ >? )
    """,
    re.VERBOSE,
)
# GitHub's parser follows parentheses in an address to a depth of 32.
_PARENTHESISED = r"\((?:[^\s()]|" * 32 + "(?!)" + r")*+\)" * 32
_TARGET = re.compile(
    rf"""\( {_SPACE}*+
    (?P<address> <[^<>\n]*+> | (?: \\. | [^\s()] | {_PARENTHESISED} )*+ )
    (?: {_SPACE}++ (?: "(?:\\.|[^"])*+" | '(?:\\.|[^'])*+' | \((?:\\.|[^()])*+\) ) )?
    {_SPACE}*+ \)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_LABEL = re.compile(r"\[((?:\\.|[^\[\]]){0,999}+)\]")
_ELEMENTS = frozenset(
    {"a", "b", "blockquote", "br", "code", "del", "details", "div", "em", "i", "kbd", "li", "ol"}
    | {"p", "pre", "span", "strong", "sub", "summary", "sup", "table", "tbody", "td", "th"}
    | {"thead", "tr", "ul", *(f"h{level}" for level in range(1, 7))}
)
_ASIDE_ENDS = frozendict({"<!--": "-->", "<?": "?>", "<![CDATA[": "]]>"})


def label_of(text: str) -> str:
    """A link label as Markdown compares it."""
    return " ".join(text.split()).casefold()


class Reader:
    """One pass over one block. `used` gathers the defined labels that visible links refer to."""

    def __init__(self, text: str, defined: Container[str], *, is_html: bool = False) -> None:
        self.used: set[str] = set()
        self._text, self._defined, self._is_html = text, defined, is_html
        self._position = self._tag_end = 0
        self._shown: list[str] = []
        self._brackets: list[tuple[int, re.Match[str]]] = []
        self._last_ends = {end: text.rfind(end) for end in (*_ASIDE_ENDS.values(), ">")}
        self._tick_runs: dict[int, list[int]] = defaultdict(list)
        for run in re.finditer("`+", text):
            self._tick_runs[len(run[0])].append(run.start())

    def read(self) -> str:
        """The block without what it hides."""
        syntax = _IN_HTML if self._is_html else _IN_MARKDOWN
        while found := syntax.search(self._text, self._position):
            self._shown.append(self._text[self._position : found.start()])
            self._position = found.end()
            self._shown.append(self._replacement(found))
        return "".join(self._shown) + self._text[self._position :]

    def _replacement(self, found: re.Match[str]) -> str:
        match found.lastgroup:
            case "ticks":
                return self._code_span(found)
            case "aside":
                return self._aside(found)
            case "tag":
                return self._tag(found)
            case "entity" if not without_invisible(html.unescape(found[0])):
                return ""
            case "opens":
                self._brackets.append((len(self._shown), found))
            case "closes" if self._brackets:
                return self._link(*self._brackets.pop())
        return found[0]

    def _code_span(self, ticks: re.Match[str]) -> str:
        runs = self._tick_runs[len(ticks[0])]
        if (closing := bisect_right(runs, ticks.start())) < len(runs):
            self._position = runs[closing] + len(ticks[0])
        return self._text[ticks.start() : self._position]

    def _aside(self, opening: re.Match[str]) -> str:
        end = ">" if self._is_html and opening[0] != "<!--" else _ASIDE_ENDS.get(opening[0], ">")
        start = opening.start() + 2  # `<!-->` is a whole comment
        if self._last_ends[end] >= start:
            self._position = self._text.index(end, start) + len(end)
        elif self._is_html:
            self._position = len(self._text)
        else:
            return opening[0]
        return ""

    def _link(self, index: int, opening: re.Match[str]) -> str:
        is_image = opening[0] == "!["
        is_empty = len(self._shown) == index + 2 and not self._shown[-1].strip()
        if target := _TARGET.match(self._text, self._position):
            self._position = target.end()
            ending = f"]({target['address']})"
        else:
            second = _LABEL.match(self._text, self._position)
            named = second if second and second[1] else _LABEL.match(self._text, opening.end() - 1)
            if not named or (label := label_of(named[1])) not in self._defined:
                return "]"
            self._position = second.end() if second else self._position
            ending = f"]{second[0]}" if second else "]"
            if not (is_image or is_empty):
                self.used.add(label)
        if is_image or is_empty:
            del self._shown[index:]
            return IMAGE_NOTE if is_image else ""
        return ending

    def _tag(self, tag: re.Match[str]) -> str:
        """A lone name stays, though GitHub may not show it, because `List<T>` needs its `<T>`."""
        name = tag["name"]
        is_chained = self._tag_end > 0 and not self._text[self._tag_end : tag.start()].strip()
        self._tag_end = tag.end()
        if name.lower() in {"image", "img"}:
            return IMAGE_NOTE
        if name.lower() not in _ELEMENTS and (is_chained or len(name) > TAG_NAME_CHARACTERS_MAX):
            return ""
        return f"</{name}>" if tag[0].startswith("</") else f"<{name}>"
