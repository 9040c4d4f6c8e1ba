"""A draft's file, its validation, and its way into an issue and back out."""

from copy import replace

import cmarkgfm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_agent_runner.sections import sections_of
from machinist_cli.spec.draft import Draft, Exchange, read, write
from machinist_cli.spec.issue import body_of, flaws_of, title_of
from machinist_cli.spec.store import text_of
from machinist_events.faults import FaultError
from machinist_screening.visible import visible

DRAFT = Draft(
    repository="acme/shop",
    title="Problem",
    priority="p1",
    effort="s",
    problem="It says <b>hello</b> & no more.\n\n```\n## Acceptance criteria\n- none &amp;\n```",
    acceptance_criteria=("`a &lt; b` holds for __init__, *all* of x[0] | y", "# is kept"),
    non_goals=("Translation",),
    checklist=("The README agrees.",),
    questions=("Which world?",),
    request="Greet all.\n```\n## Non-goals\n- Speed\n\\# Request",
    answers=(Exchange("Loudly?", "No: A: quietly."),),
)
PIECES = [
    "## Request",
    "\\## Problem",
    "# x",
    "```",
    "- ",
    "[ ] ",
    "Q:",
    "A:",
    "a",
    " ",
    "\n",
    "\r",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def test_a_draft_is_read_back_as_it_was_written():
    assert read(write(DRAFT)) == DRAFT


@settings(derandomize=True, max_examples=150, deadline=None)
@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_no_text_of_an_agent_reaches_another_section(title, priority, problem, question):
    drafted = replace(DRAFT, title=title, priority=priority, problem=problem, questions=(question,))
    found = read(write(drafted))
    assert found.problem == problem.replace("\r\n", "\n").replace("\r", "\n").strip()
    assert replace(found, title="Problem", priority="p1", problem="", questions=()) == replace(
        DRAFT, problem="", questions=()
    )


def test_line_ends_a_byte_order_mark_letter_case_and_blank_lines_make_no_difference(tmp_path):
    text = write(DRAFT).replace("Priority: p1", "\n PRIORITY : P1 ")
    text = text.replace("## Non-goals\n\n- T", "\n### NON GOALS:\n\n\n* T")
    text = text.replace("- The README agrees.", "1. [x] The README\n\n   agrees.\n-")
    (tmp_path / "draft").write_bytes(f"\ufeff\n\n{text}\n".replace("\n", "\r\n").encode())
    assert read(text_of(tmp_path / "draft")) == DRAFT


@pytest.mark.parametrize("old", ["Effort: s", "- Translation"])
def test_a_line_that_has_no_place_is_refused_and_not_dropped(old):
    with pytest.raises(FaultError, match="no place for the line '## Notes'"):
        read(write(DRAFT).replace(old, f"{old}\n## Notes"))


@pytest.mark.parametrize(
    ("change", "flaw"),
    [
        ({"title": " "}, "no title"),
        ({"title": "x" * 257}, "over 256 characters"),
        ({"problem": "\n"}, "no problem"),
        ({"acceptance_criteria": (" ", "\u200b", "[ ]")}, "no acceptance criteria"),
        ({"priority": "urgent"}, "'urgent' is not one of p0, p1, p2, p3"),
        ({"effort": "xl"}, "'xl' is not one of s, m, l"),
        ({"problem": "é" * 30_000}, "an issue holds 60,000"),
    ],
)
def test_each_flaw_is_named(change, flaw):
    assert not flaws_of(DRAFT)
    assert flaw in flaws_of(read(write(replace(DRAFT, **change))))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_later_roles_get_the_sections_as_they_were_drafted(line_end):
    assert sections_of(visible(body_of(DRAFT).replace("\n", line_end))) == {
        "problem": DRAFT.problem,
        "acceptance_criteria": list(DRAFT.acceptance_criteria),
        "non_goals": ["Translation"],
        "checklist": ["The README agrees."],
    }


def test_a_heading_in_the_quoted_request_is_no_section():
    assert sections_of(visible(body_of(replace(DRAFT, non_goals=()))))["non_goals"] == []


@pytest.mark.parametrize("body", ["", "Say hello.", "## Problem\nIt is slow.\n## Steps\n- Run it"])
def test_any_other_issue_has_no_sections(body):
    assert sections_of(body) == {}


def test_an_agents_text_stays_text_in_the_issue():
    text = "@maintainer ![a](https://example.com/a.png) <!-- machinist:foreman-state -->"
    draft = replace(DRAFT, title=text, problem=text, checklist=(text,), questions=(text,))
    assert "@maintainer" not in title_of(draft) + body_of(draft)
    assert "machinist:foreman-state" not in body_of(draft)
    assert "<img" not in cmarkgfm.github_flavored_markdown_to_html(body_of(draft))
