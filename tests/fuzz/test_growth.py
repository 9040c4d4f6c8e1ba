"""Long repetitions that a careless pattern would read again from every position.

Nothing is timed. Each input is so long that one pass takes a moment and a pass from every position
takes hours, which pytest's own timeout ends.
"""

import pytest

from machinist_config.values import Duration
from machinist_gate.manifests import steer_alike
from machinist_github import addresses, state_comment
from machinist_github.shapes import Comment
from machinist_screening import escaping
from machinist_screening.text import plain

API = "https://api.github.com"
LONG = 1_000_000


@pytest.mark.parametrize(
    ("name", "unit"), [("build.gradle", "a"), ("pom.xml", "<dependency>"), ("package.json", "[")]
)
def test_a_manifest_is_read_in_one_pass(name, unit):
    assert not steer_alike(name, (unit * (LONG // len(unit))).encode(), b"{}")


def test_a_duration_an_address_and_a_bookmark_are_read_in_one_pass():
    with pytest.raises(ValueError, match="not a duration"):
        Duration.parse("1" * LONG)
    assert addresses.parse_issue("a/" + "a" * LONG, API) is None
    assert addresses.parse_remote("a@" * LONG, API) is None
    unending = "<!-- machinist:bookmark {" + "} --> " * LONG + "x"
    assert state_comment.read_bookmark(Comment(1, body=unending)) is None


def test_output_is_cleaned_and_quoted_in_one_pass():
    assert plain("\x1b[" + "0" * LONG) == "0" * LONG
    assert len(escaping.block("a" * LONG)) == LONG + len("```\n\n```")
