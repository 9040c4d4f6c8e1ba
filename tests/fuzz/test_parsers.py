"""Each parser of ours gives a sound value or its own refusal, whatever it is given."""

import json
import re
from pathlib import Path

import msgspec
import pytest
from hypothesis import example
from hypothesis import strategies as st

from machinist_agent_runner import answers
from machinist_agent_runner.sections import sections_of
from machinist_cli.spec import draft
from machinist_config import parsing
from machinist_config.settings import Settings
from machinist_config.values import Duration
from machinist_events.faults import FaultError
from machinist_events.issue import Bookmark, IssueRef
from machinist_events.steps import DUTIES, Result
from machinist_gate.manifests import steer_alike
from machinist_github import addresses, state_comment
from machinist_github.shapes import Comment
from machinist_intake.ci import starts
from machinist_screening.protected import ProtectedPaths
from machinist_screening.secrets import Secrets
from machinist_screening.text import plain
from machinist_screening.visible import visible
from tests.core.table import assigned, raised
from tests.fuzz.texts import fuzz, json_of, made_of, refusable

API = "https://api.github.com"
STORY = assigned().play(until="challenger", tests=raised()).run


@fuzz(made_of("1", "0", "9" * 200, ".", "ms", "s", "M", "h", "d", "-", "e", "inf", most=5))
def test_a_duration_is_a_number_of_milliseconds_that_the_log_can_hold(text):
    with refusable("not a duration|longer than the limit", ValueError):
        assert 0 <= round(Duration.parse(text) * 1000) < 2**53


@fuzz(st.tuples(*[st.integers(0, 999)] * 3), st.sampled_from(["", " "]), examples=20)
def test_the_parts_of_a_duration_add_up(parts, gap):
    hours, minutes, seconds = parts
    written = gap.join([f"{hours}H", f"{minutes}m", f"{seconds}{gap}s"])
    assert Duration.parse(written) == hours * 3600 + minutes * 60 + seconds


KEYS = st.sampled_from(
    [
        *("limits", "Limits.strikes", "limits.checks_grace", "nats.ca_file", "github.api_url"),
        *("github.app_id", "github.repositories.a", "roles.reviewer", "roles.reviewer.tests.model"),
        *("roles.spec.timeout", "executors.a.command", "repositories.a.test", "repositories.a.env"),
        *("repositories.a.services.b", "repositories.a.path", "triggers.github.a.every", '""'),
        *("sandbox.kind", "sandbox.private_hosts", "commits.author_name", "gateway.npm_mirror"),
    ]
)
VALUES = st.sampled_from(
    [
        *("1", "-1", "nan", "true", "2027-01-01", '""', '"1s"', '"~x/y"', '"\\u0000"', '"a/b"'),
        *("[]", '["a"]', "[[1]]", "[{}]", "{}", "{ port = 1 }", '{ "" = "a" }', "{ a.b = 1 }", "["),
    ]
)


@fuzz(st.lists(st.tuples(KEYS, VALUES).map(" = ".join), max_size=2), examples=200)
def test_a_configuration_reads_alike_however_it_was_saved_and_a_refusal_names_it(lines):
    def read(data):
        try:
            values = parsing.parse(data, Settings, "the file")
            return repr(parsing.build(values, Settings, "the file", Path()))
        except FaultError as error:
            return error.fault

    clean = read("\n".join(lines).encode())
    assert isinstance(clean, str) or clean.cause.startswith("the file")
    assert read("\r\n".join(lines).encode("utf-16")) == clean


ADDRESSES = made_of(
    *("https://", "ssh://", "git@", "github.com", "/acme/shop", "acme/shop", "/issues/", "/pull/"),
    *("#", "12", "0", ":", "/", "..", "[", "]", "@", "?", ".git", "\N{FULLWIDTH NUMBER SIGN}"),
    most=6,
)


@fuzz(st.sampled_from(["", "acme/shop#1", "https://github.com/a/b/issues/1"]), ADDRESSES)
def test_an_address_gives_a_name_that_is_safe_in_a_path_and_a_subject(start, rest):
    text = start + rest
    names = [addresses.parse_remote(text, API), addresses.parse_remote(f"git@host:a/{rest}", API)]
    with refusable("The prompt names|is not on|is a pull request"):
        issue = addresses.parse_issue(text, API) or addresses.issue_in_prompt(
            text, API, lambda: "a/b"
        )
        assert IssueRef.from_key(issue.key) == issue
        names.append(issue.repository)
    for name in filter(None, names):
        assert re.fullmatch(r"[\w-]+/[\w.-]+", name, re.ASCII)
        assert name.partition("/")[2] not in (".", "..")


ODD = ["\x1b[2J", "\ud800", '"' * 5_000, " Blocker ", "reviewer.tests"]
FINDING = {"severity": "minor", "title": "T", "detail": "D", "path": "p", "line": 1}
VERDICT = {"id": "reviewer.tests", "verdict": "refuted", "reason": "R"}
ANSWER = {"plan": "P", "acceptance_criteria": ["C"], "summary": "S", "title": "T", "body": "B"}
FIELDS = [*FINDING, *VERDICT, *ANSWER, "question", "findings", "verdicts"]


@fuzz(st.dictionaries(st.sampled_from(FIELDS), json_of(FIELDS, *ODD), max_size=2))
def test_an_answer_is_a_result_that_the_log_takes_or_a_fault_to_retry(spoilt):
    whole = ANSWER | {"findings": [FINDING | spoilt], "verdicts": [VERDICT | spoilt]} | spoilt
    for role in ("planner", "fixer", "reviewer.style", "challenger", "scribe"):
        with refusable("does not fit its schema"):
            result = answers.Reading(role, STORY, Secrets([])).result(json.dumps(whole).encode())
            assert isinstance(result, DUTIES[role].results)
            assert msgspec.json.decode(stored := msgspec.json.encode(result), type=Result) == result
            assert b"\\u001b" not in stored


@fuzz(st.integers(0, 200), st.integers(0, 9), made_of("[" * 600, "9" * 30, "-", "}", "-->", most=3))
def test_an_edited_state_comment_gives_a_sound_bookmark_or_none(at, length, edit):
    bookmark = Bookmark(branch="machinist/issue-1", pull_request=2, repairs=1, log_head="a" * 64)
    body = state_comment.header(bookmark)
    resaved = f"{edit}\n{body}\n{edit}".replace("\n", "\r\n")
    assert state_comment.read_bookmark(Comment(1, body=resaved)) == bookmark
    read = state_comment.read_bookmark(Comment(1, body=body[:at] + edit + body[at + length :]))
    assert read is None or 0 <= read.repairs <= 10_000


MARKDOWN = made_of(
    *(
        "\n",
        "\n\n",
        "> ",
        "- ",
        "    ",
        "```",
        "`",
        "|",
        "|-|",
        "[a]",
        "[a]: b",
        "[^a]:",
        "![",
        "](",
    ),
    *(")", "<!--", "-->", "<a ", ">", "&#", "x200b;", "## Problem\n", "## Acceptance criteria\n"),
    *("# ", "Q:", "A:", "Priority:", "## Answers\n", "\x1b[", "word"),
)


@fuzz(MARKDOWN, examples=200)
def test_any_markdown_gives_plain_text_and_the_same_with_crlf(text):
    shown = visible(text := text.replace("\r", ""))
    assert shown == plain(shown) == visible(text.replace("\n", "\r\n"))
    assert sections_of(text) == sections_of(text.replace("\n", "\r\n"))


@fuzz(MARKDOWN)
def test_a_draft_that_can_be_read_can_be_saved_and_read_again(text):
    with refusable("has no place for the line"):
        first = draft.read(f"# Title\n## Problem\n{text}")
        settled = draft.read(draft.write(first))
        assert draft.read(draft.write(settled)) == settled


NAMES = made_of("a", "..a", "-", "#", "!", "*", "[", "\udcff", most=4).map("x{}".format)
DEFAULTS = ProtectedPaths(())


@fuzz(NAMES, NAMES)
def test_no_name_takes_a_file_out_of_protection(folder, name):
    for path in (f".github/workflows/{folder}/{name}", f"{folder}/.claude/{name}"):
        assert DEFAULTS.pattern_for(path, is_link=False)
    assert DEFAULTS.pattern_for(f"{folder}/CodeOwners", is_link=False)
    assert DEFAULTS.pattern_for(f"{folder}/{name}", is_link=False) is None


@fuzz(made_of("a", "/", "*", "**", "[", "]", "z-a", "^", "?", "#", "&&", most=6), examples=60)
@example("[z-a]")
def test_a_pattern_is_refused_or_leaves_the_defaults_in_force(pattern):
    with refusable("protected_paths is not valid"):
        assert ProtectedPaths([pattern]).pattern_for(".machinist.toml", is_link=False)


@fuzz(json_of(["push", "branches", "tags", "branches-ignore"], "push", "**", "[", "a+", "main"))
def test_triggers_of_any_shape_are_judged_and_a_pull_request_always_starts_ci(on):
    assert starts(json.dumps({"on": on}).encode(), "machinist/issue-1") in (True, False)
    beside = {"push": on, "pull_request": None}
    assert starts(json.dumps({"on": beside}).encode(), "machinist/issue-1")


@fuzz(made_of("on:", "\n ", "push", ": ", "[", "{", "&a ", "*a", "!!int ", "%YAML ", "? ", "\\U"))
def test_a_workflow_that_cannot_be_read_is_taken_to_start_ci(text):
    assert starts(f"{text}\n]: @".encode() + b"\xff", "machinist/issue-1")
    assert starts(text.encode(), "machinist/issue-1") in (True, False)


@pytest.mark.parametrize(
    ("name", "steering"),
    [
        ("package.json", '{"scripts": {"test": "true"}}'),
        ("pyproject.toml", "tool.pytest.addopts = '--co'"),
        ("pom.xml", "<skipTests/>"),
        ("build.gradle", "test.enabled = false"),
    ],
)
def test_no_manifest_steers_like_one_that_switches_the_tests_off(name, steering):
    @fuzz(
        made_of("{", "}", "[", "]", "null", "tool", "=", "1", "api ", "<dependency>"), examples=40
    )
    def check(text):
        assert not steer_alike(name, text.encode(), steering.encode())

    check()
