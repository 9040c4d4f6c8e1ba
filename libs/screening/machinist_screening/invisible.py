"""Characters that take no room on a page stay only where an emoji or a script needs them."""

from functools import cache

lazy import regex

_PATTERN = r"""
    (?P<needed>
        (?<=\U0001F3F4)                                   # the flags of England, Scotland, Wales
        \U000E0067\U000E0062
        (?: \U000E0065\U000E006E\U000E0067 | \U000E0073\U000E0063\U000E0074
          | \U000E0077\U000E006C\U000E0073 ) \U000E007F
      | (?<=\p{Extended_Pictographic}|\p{Emoji_Modifier})
        (?: \uFE0F? \u200D (?=\p{Extended_Pictographic}) | [\uFE0E\uFE0F] )
      | (?<=[\#*0-9]) \uFE0F (?=\u20E3)                   # a keycap
      | (?<=\p{Han}) \p{Variation_Selector}
      | (?<=\p{Mongolian}) [\u180B-\u180F]
      | (?<=[[\p{L}\p{M}\p{Nd}]--[\p{Latin}\p{ASCII}\p{DI}]])   # one joiner, break or direction
        [\u200B-\u200F\u061C] (?!\p{DI})
      | (?<!\p{DI}) [\u200D-\u200F\u061C] (?=[[\p{Arabic}\p{Hebrew}\u09CD\u0DCA]--\p{DI}])
    )
    | [\p{DI}\uFFF9-\uFFFB]
"""


@cache
def _invisible() -> regex.Pattern[str]:
    return regex.compile(_PATTERN, regex.VERBOSE | regex.VERSION1)


def without_invisible(text: str) -> str:
    """Drop tag characters, zero-width runs and their like."""
    return text if text.isascii() else _invisible().sub(r"\g<needed>", text)
