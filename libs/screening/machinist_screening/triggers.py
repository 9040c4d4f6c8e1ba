"""What GitHub acts on in text, and how it is switched off.

A trigger is switched off by a zero-width space inside it. That reads the same in prose, in code
and in a commit message, so safety never rests on predicting how GitHub will parse the text.
Each pattern below ends where the space goes.
"""

import re

BREAK = "\N{ZERO WIDTH SPACE}"

# Formatting vanishes when it is rendered, which joins what stood on either side.
_FORMATTING = r"(?:[*_~\\]|[ ]?`[ ]?)*+"
_KEYWORDS = (
    *("close", "closes", "closed"),
    *("fix", "fixes", "fixed"),
    *("resolve", "resolves", "resolved"),
)


def _however_formatted(*words: str) -> str:
    return "|".join(_FORMATTING.join(map(re.escape, word)) for word in words)


_REFERENCE = re.compile(
    rf"""
    # After an ordinary word a reference closes nothing, so "see #12" stays a link.
      (?P<harmless> (?<!\S) [a-z]++ {"".join(f"(?<!{word})" for word in _KEYWORDS)} [ ]
        (?: \#\d++ | https://[\w.-]++/[\w.-]++/[\w.-]++/(?:issues|pull)/\d++ ) )
    | (?: {_however_formatted("#", "gh-", "issues/", "pull/")} ) (?={_FORMATTING}\d)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_COMMAND = re.compile(
    r"""
      (?<![a-z0-9]) @ (?![\s@])                                   # a mention, not an address
    | < (?= !-- | /? (?: a|audio|details|embed|h[1-6]|iframe|image|img|link|object|picture
                       | script|source|style|summary|svg|video ) \b )
    | (?<![\w\#]) ! (?=\[)                                        # an image
    | machinist: (?=foreman)                                      # our marker
    | \[ (?= (?:skip|no)[ _-]\w{1,20}\] | \w{1,20}[ _-]skip\] )   # [skip ci] and its kin
    | \*\*\*no_ (?=ci)
    | (?<=[a-z]) - (?= (?:by|checks|behalf-of) [ \t]*+ : )        # trailers
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_MARKUP = re.compile(r"<(?=[A-Za-z/!?])|&(?=#|\w++;)|\](?=\()")
_LAST_KEYWORD = re.compile(rf"(?:{_however_formatted(*_KEYWORDS)})[*_~`:\s]*+\Z", re.IGNORECASE)


def disarm(text: str) -> str:
    """Switch off all that may act even inside a fenced block."""
    text = _REFERENCE.sub(lambda found: found["harmless"] or found[0] + BREAK, text)
    # Rust's `vec![1]` is left alone unless something here could give an image its address.
    if re.search(r"\][(\[:]", text) or text.rfind("![") > text.rfind("]"):
        text = text.replace("![", f"!{BREAK}[")
    return break_after(_COMMAND, text)


def inert(text: str) -> str:
    """Disarm text, and switch off its HTML, entities and links as well."""
    return break_after(_MARKUP, disarm(text))


def seal(text: str) -> str:
    """What must follow `text`, lest its last word close an issue that we name next."""
    return BREAK if _LAST_KEYWORD.search(text) else ""


def break_after(pattern: re.Pattern[str], text: str) -> str:
    """Put a zero-width space after each match."""
    return pattern.sub(rf"\g<0>{BREAK}", text)
