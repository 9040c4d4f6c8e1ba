import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_screening.hidden_markup import IMAGE_NOTE
from machinist_screening.visible import visible
from tests.screening.gfm import Page

TAGS = "".join(chr(0xE0000 + ord(letter)) for letter in "hidden")
HIDINGS = [
    ("a <!-- hidden --> b", "a  b"),
    ("<!--\nhidden\n\nhidden\n-->\na", "\na"),
    ("a\n\n<!-- hidden\n\nhidden", "a\n\n"),
    ("<div>\n<!-- hidden\n\nhidden", "<div>\n"),
    ("a <?hidden?> <!X hidden> <![CDATA[hidden]]>", "a   "),
    ("\\`<!-- hidden -->`", "\\``"),
    ("`a\n\nb <!-- hidden --> `", "`a\n\nb  `"),
    ("<div>\n`<!-- hidden -->`\n</div>", "<div>\n``\n</div>"),
    ("\u200b```\n<!-- hidden -->", "```\n"),
    ("a\n\n[//]: # (hidden)\n[b]: hidden\n", "a\n\n"),
    ("[a]\n\n[a]: /b 'hidden'\n[A]: hidden\n", "[a]\n\n[a]: /b\n"),
    ("`[a]` <!-- [a] -->\n\n[a]: hidden", "`[a]` \n\n"),
    ("a\n\n[^1]: hidden words\n\n    hidden\n\nb", "a\n\n\n\n\n\nb"),
    ('[a](/b "hidden") [c](</d e> (hidden))', "[a](/b) [c](</d e>)"),
    ('> [a](/b\n> "hidden")', "> [a](/b)"),
    ('[a](/b(((c))) "hidden")', "[a](/b(((c))))"),
    ("a[](hidden)", "a"),
    ('a <span title="hidden > hidden" hidden>b</span>', "a <span>b</span>"),
    ('> a <b\n> title="hidden">', "> a <b>"),
    ("<div hidden, hidden>\na</ hidden>", "<div>\na"),
    ("a <hidden-words-that-run-on-and-on-and-on>", "a "),
    ("a <b><hidden> <hidden>", "a <b> "),
    ("```py hidden\na\n```", "```py\na\n```"),
    ("| a |\n|---|\n| b | hidden |", "| a |\n|---|\n| b |"),
    ("a|b|c\n-|-|-\n`|<!-- hidden -->|`", "a|b|c\n-|-|-\n`||`"),
    ("<!--|a\n-|-\nhidden", ""),
    ("[a]: /b\n    <!-- hidden -->", "    "),
    ("![hidden](/a 'hidden')", IMAGE_NOTE),
    ("![hidden][a]\n\n[a]: /hidden", f"{IMAGE_NOTE}\n\n"),
    ('<img alt="hidden" src="/a">', IMAGE_NOTE),
    (f"a{TAGS} `b{TAGS}` 🏴{TAGS}\U000e007f", "a `b` 🏴"),
    ("a\u200b\u200c\u200db\u2060\u3164 م\u200c\u200d\u200cی 😀\ufe01\U000e0100", "ab می 😀"),
    ("a&#xE0068;&ZeroWidthSpace;\u202e", "a"),
    ("\ufeff# a\r\n\r\nb\r\n", "# a\n\nb\n"),
    ("\ufeff```\r\n<!-- a -->\r\n```", "```\n<!-- a -->\n```"),
]


@pytest.mark.parametrize(("written", "seen"), HIDINGS, ids=lambda text: ascii(text[:30]))
def test_what_the_approver_cannot_see_is_left_out(written, seen):
    assert visible(written) == seen


@pytest.mark.parametrize(
    "text",
    [
        "`<!-- a -->` and ``b ` <img src=c>``",
        "```html\n<!-- a -->\n[b]: c\n\n[^d]: e\n```\n\n    <!-- f -->\n",
        "- a\n\n  ~~~\n  <!-- b -->\n  ~~~\n",
        "List<T>, Map<K, V>, a < b > c, d[0][1], &amp; and an open <!-- comment",
        "<details><summary>a</summary>\n\n- [ ] b\n\n</details>\n\n<table><tr><td>c</td></tr>",
        "[a](https://example.com/b_(c)) <https://example.com> <team@example.com>",
        "[a][b] c[^1][^2]\n\n[b]: /d\n\n[^1]: a note\n\n[^2]: 注釈\n",
        "| a | b |\n|:--|--:|\n| `c \\| d` | e |\n",
        "👩🏽\u200d💻 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🏳\ufe0f\u200d🌈 ⚠\ufe0f",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "می\u200cشود क्\u200dष ന്\u200d 葛\U000e0100 ไทย\u200bไทย שלום\u200f",
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_the_approver_can_see_stays_as_it_was_written(text):
    assert visible(text) == text


PIECES = [
    *("<!-- WORD -->", '[a](/b "WORD")', '<b title="WORD">', "[c]: /d 'WORD'", "![WORD](/e)"),
    *("WORD", "`", "``", "```", "\\", " ", "    ", "\n", "\n\n", "> ", "- ", "# ", "<div>", "a"),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_a_word_is_kept_just_when_githubs_parser_shows_it(pieces):
    text = "".join(piece.replace("WORD", f" word{n}x ") for n, piece in enumerate(pieces))
    seen, kept = Page(text).text, visible(text)
    for word in (f"word{n}x" for n in range(len(pieces))):
        assert (word in kept) == (word in seen), text
