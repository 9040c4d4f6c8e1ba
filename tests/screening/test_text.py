import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_screening.text import cut, one_line, plain


@pytest.mark.parametrize(
    "control",
    [
        *("\x1b[1;31m", "\x1b[?25l", "\x9b2J", "\x1b(B", "\x1bc", "\x1bPq#0\x1b\\"),
        *("\x1b]0;title\x07", "\x1b]8;;https://example.com\x1b\\", "\x9d52;c;aGk=\x9c"),
        *("\0", "\b", "\x7f", "\x85", "\u202e", "\u2066", "\udc80"),
    ],
    ids=ascii,
)
def test_a_control_sequence_is_dropped_whole(control):
    assert plain(f"a{control}b") == "ab"


def test_an_unfinished_sequence_takes_no_more_than_its_line():
    assert plain("a\x1b]0;title\nb") == "a\nb"


def test_line_endings_become_line_feeds_and_other_text_stays():
    assert plain("a\r\nb\rc\n\té 👩\u200d💻") == "a\nb\nc\n\té 👩\u200d💻"


@settings(derandomize=True, deadline=None)
@given(st.text("aé€😀\n", min_size=20), st.integers(3, 90), st.sampled_from(["start", "ends"]))
def test_a_cut_fits_and_is_stated(text, bytes_max, keep):
    result = cut(text, bytes_max, keep=keep)
    assert len(result.encode()) <= bytes_max
    assert result == text if len(text.encode()) <= bytes_max else "…" in result


def test_a_log_keeps_a_little_of_its_start_and_most_of_its_end():
    start, notice, end = cut("a" * 5000 + "z" * 5000, 1000, keep="ends").split("\n")
    assert (set(start), set(end)) == ({"a"}, {"z"})
    assert len(end) > 5 * len(start)
    assert notice == f"[… {10_000 - len(start + end):,} bytes cut]"


def test_one_line_is_plain_and_short():
    assert one_line(" a\r\n\x1b[1mb\u2028c ") == "a b c"
    assert one_line("é" * 50, 10) == "ééé…"
