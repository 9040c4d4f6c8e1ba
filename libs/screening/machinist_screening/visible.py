"""An approval covers what the approver could see, so agents get no more than that.

The result is the author's own Markdown with parts left out, never a new rendering of it.
"""

import re
from collections.abc import Iterator

lazy from markdown_it import MarkdownIt
lazy from markdown_it.rules_block import table
lazy from markdown_it.token import Token

from machinist_screening.hidden_markup import Reader, label_of
from machinist_screening.invisible import without_invisible
from machinist_screening.text import plain, unix_lines

_LEAVES = frozenset({"code_block", "definition", "fence", "html_block", "inline", "table_open"})
_PIPE = re.compile(r"(?<!\\)\|")
_FENCE_LANGUAGE = re.compile(r"(?:```++|~~~++)[ \t]*+(?:[\w+#.-]{1,30}+(?!\S))?")
_FOOTNOTE = re.compile(r" {0,3}\[\^([^\[\]\s]++)\]:")
_FOOTNOTE_MARK = re.compile(r"\[\^([^\[\]\s]++)\](?!:)")


def visible(markdown: str) -> str:
    """An issue or a comment without what GitHub's rendering hides."""
    source = unix_lines(markdown).removeprefix("\N{BYTE ORDER MARK}")
    blocks = list(_blocks(source))
    defined = {label_of(token.meta["label"]) for token, _ in blocks if token.type == "definition"}
    page = _Page(defined)
    shown = [page.show(token, text) for token, text in blocks]
    for index, (token, _) in enumerate(blocks):
        if token.type == "definition":
            shown[index] = page.definition(token)
    shown = list(_without_unused_footnotes([token for token, _ in blocks], shown))
    # Last, because an invisible character can decide whether a line opens a block of code.
    return plain(without_invisible("".join(shown)))


def _block_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"inline_definitions": True})
    parser.core.ruler.enableOnly(["normalize", "block"])
    # On GitHub, a line that could open either a table or another block opens the other block.
    parser.block.ruler.before("lheading", "late_table", table, {"alt": ["paragraph", "reference"]})
    # Nothing is rendered here, so any address may pass, just as it was written.
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    parser.normalizeLink = lambda url: url  # type: ignore[method-assign]
    return parser


def _blocks(source: str) -> Iterator[tuple[Token, str]]:
    """The whole source in order: each block with its lines, and the lines between blocks."""
    starts = [0, *(found.end() for found in re.finditer("\n", source)), len(source)]
    between, line, may_continue = Token("inline", "", 0), 0, False
    for token in _block_parser().parse(source):
        if token.type in _LEAVES and token.map and token.map[0] >= line:
            first, end = token.map
            yield between, source[starts[line] : starts[first]]
            # GitHub may read an indented line as more of the definition or table above it.
            is_continuation = token.type == "code_block" and first == line and may_continue
            yield between if is_continuation else token, source[starts[first] : starts[end]]
            line, may_continue = end, token.type in {"definition", "table_open"}
    yield between, source[starts[line] :]


def _without_unused_footnotes(tokens: list[Token], blocks: list[str]) -> Iterator[str]:
    """A footnote that nothing points to is hidden, with the indented blocks that follow it."""
    marks = {label_of(mark) for block in blocks for mark in _FOOTNOTE_MARK.findall(block)}
    is_hidden = False
    for token, block in zip(tokens, blocks, strict=True):
        if block.strip() and not block.startswith(("    ", "\t")):
            is_hidden = False
        for line in re.split(r"(?=\n)|(?<=\n)", block):
            if token.type == "inline" and (note := _FOOTNOTE.match(line)):
                is_hidden = label_of(note[1]) not in marks
            if not is_hidden or line == "\n":
                yield line


class _Page:
    """Shows blocks in turn, and remembers which link definitions they use."""

    def __init__(self, defined: set[str]) -> None:
        self._defined = defined
        self._used: set[str] = set()
        self._is_in_comment = False

    def show(self, token: Token, text: str) -> str:
        if self._is_in_comment:
            # Only raw HTML can end a comment that an HTML block left open.
            if token.type != "html_block":
                return ""
            text, self._is_in_comment = f"<!-- {text}", False
        match token.type:
            case "code_block" | "definition":
                return text
            case "fence":
                opening, newline, rest = text.partition("\n")
                language = _FENCE_LANGUAGE.search(opening)
                return opening[: language.end() if language else None] + newline + rest
            case "table_open":
                return self._table(text)
            case "html_block" if text.rfind("<!--") > text.rfind("-->"):
                shown, self._is_in_comment = self._read(text, is_html=True), True
                return shown
            case _:
                return self._read(text, is_html=token.type == "html_block")

    def definition(self, token: Token) -> str:
        label = label_of(token.meta["label"])
        if label not in self._used:
            return ""
        self._used.remove(label)  # only a label's first definition counts
        return f"[{token.meta['label']}]: {token.meta['url']}\n"

    def _read(self, text: str, *, is_html: bool = False) -> str:
        reader = Reader(text, self._defined, is_html=is_html)
        shown = reader.read()
        self._used |= reader.used
        return shown

    def _table(self, text: str) -> str:
        """Each cell stands alone, and cells beyond the heading's are not shown."""
        rows = text.split("\n")
        columns = sum("-" in cell for cell in rows[1].split("|"))
        shown = []
        for row in rows:
            cells = _PIPE.split(row)
            count = columns + (not cells[0].strip(" \t>"))
            shown.append("|".join(map(self._read, cells[:count])) + "|" * (len(cells) > count))
        return "\n".join(shown)
