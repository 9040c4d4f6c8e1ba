import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_screening.markdown import Markdown, defuse, fit, render
from tests.screening.gfm import Page

MARKER = "<!-- machinist:foreman-state -->"
TRIGGER = re.compile(
    r"""
      (?<![a-z0-9])@[a-z]
    | (close[sd]?|fix(e[sd])?|resolve[sd]?):?\s*(\#|gh-|o/r\#|https://github.com/o/r/(issues|pull)/)\d
    | <!-- | machinist:foreman-state | <img | <script | !\[[^\]]*\]\(
    | \[(skip[ ]ci|ci[ ]skip|no[ ]ci|skip[ ]actions|actions[ ]skip)\] | \*\*\*no_ci
    | co-authored-by: | skip-checks:
    """,
    re.VERBOSE | re.IGNORECASE,
)
ATTACKS = [
    *("@maintainer", "@org/team", "_@maintainer_", "&#64;maintainer", "&commat;maintainer"),
    *("Fixes #1", "CLOSED: GH-1", "resolve o/r#1", "fix https://github.com/o/r/issues/1"),
    *("fixes https://github.com/o/r/pull/1", "fi**x**es #1", "fixes #**1**", "fixes GH\\-1"),
    *("fixes &num;1", "&#102;ixes #1", "fixes\n#1", "fi\x1b[0mxes #1", "fixes `#1`"),
    *(MARKER, "<!--", "<img src=//example.com/a>", "<script>", "</details>", "<table>", "<?a"),
    *("![a](//example.com/a)", "![a]\n\n[a]: //example.com/a", "[a]: //example.com", "[^a]: b"),
    *("[skip ci]", "[CI SKIP]", "[no ci]", "[skip actions]", "***NO_CI***"),
    *("Co-authored-by: a <a@example.com>", "skip-checks: true", "quick fix", "wow!", "![a]"),
    *("a![b](//example.com/a)", "`![a]`", "a!["),
    *("```", "~~~", "`" * 300, "# Verdict", "Verdict\n---", "- # Verdict", "> [!NOTE]\n> a"),
    *("a | b", "`a | b`", "`</summary><b>`", "a**", "a](b)", "a]", "a\\", "- ```\n  a\n```\n<b>"),
]
FRAGMENTS = [
    *"@#1!<>[]()&;:|\\`*_~-=+ \t\n\r",
    *(
        "a",
        "see ",
        "fix",
        "es",
        "GH",
        "\n\n",
        "    ",
        "1. ",
        "- ",
        "> ",
        "``",
        "a@b.co",
        "www.a.co",
    ),
]
hostile = st.lists(st.sampled_from(FRAGMENTS) | st.sampled_from(ATTACKS), max_size=10).map("".join)


def description(value):
    """Every way of showing a value, in every place where it may stand."""
    return render(t"""{MARK}
## Title {value}

{value}

- {value} #7
- **a {value} b** {value:code} #7
- {value}[log](https://example.com) {value}(https://example.com)

| a | b |
|---|---|
| {value} | end of row |
| {value:code} | end of row |

<details><summary>{value} {value:code}</summary>
{value:block}
</details>
{value:prose}
#7 {value:quote}
## End

[a] and the last line""")


MARK = Markdown("<!-- ours -->")


def assert_stays_text(value):
    body = description(value)
    page = Page(body)
    assert not TRIGGER.search(body.removeprefix(MARK))
    assert not TRIGGER.search(page.text.replace("<", "&lt;"))
    assert page.comments == [" ours "]
    assert [tag for tag in page.tags if re.fullmatch(r"h\d|details|summary", tag)] == [
        *("h2", "details", "summary", "h2")
    ]
    assert set(page.tags) <= {
        *("h2", "details", "summary", "p", "a", "br", "pre", "code", "blockquote", "input"),
        *("ul", "ol", "li", "em", "strong", "del", "table", "thead", "tbody", "tr", "th", "td"),
    }
    assert page.html.count("<td>end of row</td>") == 2
    assert page.html.count("</details>") == page.html.count("</summary>") == 1
    assert page.html.endswith("<h2>End</h2>\n<p>[a] and the last line</p>\n")
    assert not TRIGGER.search(defuse(value))


@pytest.mark.parametrize("attack", ATTACKS, ids=lambda attack: attack[:30])
def test_a_known_attack_stays_text(attack):
    assert_stays_text(attack)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(hostile)
def test_any_mixture_of_attacks_stays_text(value):
    assert_stays_text(value)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("ab1 <>[]()&;#@!:|\\*_-=+.", min_size=1))
def test_an_inline_value_reads_as_it_was_written(value):
    page = Page(render(t"{value}"))
    assert page.reading == " ".join(value.split())
    assert set(page.tags) <= {"p", "a"}


@settings(derandomize=True, deadline=None)
@given(st.text("ab1 \n<>[]()&;#@!|\\*`~"))
def test_a_block_reads_as_it_was_written(value):
    assert Page(render(t"{value:block}")).reading == value.strip()


@pytest.mark.parametrize(
    "text",
    [
        *(
            "a_b < c && d[0] holds",
            "write to team@example.com",
            "actions/checkout@v4",
            "2 * 3 in C#",
        ),
        *("Fix the `parse_args()` crash in _private.py", "see #12", "in ~/src (50%) isn't 1.5"),
        "as in https://github.com/o/r/issues/12",
    ],
)
def test_ordinary_text_is_not_escaped(text):
    assert render(t"{text}") == render(t"{text:prose}").strip() == defuse(text) == text


def test_ordinary_code_is_not_escaped():
    source = "@@ -1 +1 @@\nlet a: List<T> = vec![1] &amp; b;\n  --> main.rs"
    assert source in render(t"{source:block}")


@pytest.mark.parametrize("text", ["a | b", "`a` ``b``", "@property", "List<T>", "a\\|b", "&amp;"])
def test_a_code_span_reads_right_in_a_table(text):
    page = Page(render(t"| a |\n|---|\n| {text:code} |"))
    assert "code" in page.tags
    assert page.reading.split("\n")[-1] == text


def test_prose_keeps_harmless_formatting():
    text = "*a* **b** `c`\n\n- d\n  1. e\n\n| f |\n|---|\n| g |\n\n```python\nif x[0]: y[1](z)\n```"
    assert render(t"{text:prose}").strip() == text
    assert Page(render(t"{text:quote}")).tags == ["blockquote", *Page(text).tags]


def test_prose_can_neither_draw_nor_raise_an_alert():
    text = "> [!WARNING]\n\n```mermaid\ngraph\n```"
    assert not re.search(r"> \[!|mermaid", render(t"{text:prose}"))


def test_our_own_markdown_and_numbers_go_in_as_they_are():
    rows = (render(t"- {name}") for name in ("a", "b"))
    assert render(t"Closes #{5}\n{rows}\n{12345:,}") == "Closes #5\n- a\n- b\n12,345"


def test_plain_strings_in_a_list_are_untrusted():
    assert not TRIGGER.search(render(t"{[Markdown('a'), '@maintainer']}"))


def test_two_values_cannot_join_into_a_trigger():
    assert not TRIGGER.search(render(t"{'fi'}{''}{'xes #1'}"))


def test_a_value_cannot_end_our_link_or_our_bold():
    page = Page(render(t"[{'a] b'}](https://example.com) **{'c** d'}**"))
    assert page.html == '<p><a href="https://example.com">a] b</a> <strong>c** d</strong></p>\n'


def test_a_link_shows_where_it_leads():
    text = "[the docs](https://example.com)"
    assert Page(render(t"{text}")).reading == Page(render(t"{text:prose}")).reading == text


def test_a_url_cannot_leave_its_link():
    address = "https://example.com/a%20b?c=1#d) @e|"
    assert render(t"{address:url}") == "https://example.com/a%20b?c=1#d%29%20%40e%7C"
    assert render(t"{'javascript:alert(1)':url}") == ""


def test_a_commit_message_gains_no_trailer():
    message = "pre-commit: bump\r\n\r\nMachinist-Step: 1\nSigned-off-by: a"
    assert re.findall(r"^[\w-]+:", defuse(message), re.MULTILINE) == ["pre-commit:"]


def test_a_body_cut_anywhere_fits_closes_what_is_open_and_says_so():
    log = "é </details> ```\n" * 3
    body = render(
        t"<!-- a\nb -->\n<details><summary>c</summary>{log:block}</details>\n\n{'d' * 99}"
    )
    assert fit(body, len(body.encode())) == body
    for bytes_max in range(50, len(body.encode())):
        short = fit(body, bytes_max)
        page = Page(short)
        assert len(short.encode()) <= bytes_max
        assert page.html.count("<details>") == page.html.count("</details>")
        assert page.html.endswith("<p><em>The rest was cut to fit GitHub's size limit.</em></p>\n")
