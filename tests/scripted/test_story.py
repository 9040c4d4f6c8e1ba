import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from machinist_testkit.agent.script import Turn
from machinist_testkit.demo import story

REVIEWERS = [f"reviewer.{kind}" for kind in ("correctness", "security", "tests", "style")]
EXACT, SUBSTRING = "tag in note.tags", "any(tag in each for each in note.tags)"


@pytest.fixture
def act(play, workspace):
    """Plays one role of the demo, without its pauses, in the demo's repository."""
    play({"implementer": Turn(write=story.files())}, "implementer")
    script = {
        role: [replace(turn, sleep_s=0) for turn in ([turns] if isinstance(turns, Turn) else turns)]
        for role, turns in story.script().items()
    }
    return lambda role, **facts: play(script, role, **facts).answer


def run_tests(workspace):
    [command] = tomllib.loads((workspace / ".machinist.toml").read_text())["test"]
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    return subprocess.run(
        command, shell=True, cwd=workspace, env=environment, capture_output=True, text=True
    )


def run_tests_on_mutant(workspace):
    store = workspace / "notes" / "store.py"
    source = store.read_text()
    assert source.count(EXACT) == 1
    store.write_text(source.replace(EXACT, SUBSTRING))
    result = run_tests(workspace)
    store.write_text(source)
    return result


def test_the_repository_is_green_at_every_commit(act, workspace):
    assert run_tests(workspace).returncode == 0
    act("implementer")
    assert run_tests(workspace).returncode == 0
    act("fixer", round=1)
    result = run_tests(workspace)
    assert (result.returncode, "Ran 8 tests" in result.stderr) == (0, True)


def test_a_substring_filter_passes_the_first_tests_and_fails_the_fixed_ones(act, workspace):
    act("implementer")
    assert run_tests_on_mutant(workspace).returncode == 0
    act("fixer", round=1)
    assert "FAIL: test_the_filter_lists_only" in run_tests_on_mutant(workspace).stderr


@pytest.mark.parametrize(
    ("round", "author", "reviewer", "cited", "verdict"),
    [
        (0, "implementer", "reviewer.tests", "def test_the_filter_lists_only", "confirmed"),
        (1, "fixer", "reviewer.security", "def read_tags", "refuted"),
    ],
)
def test_each_round_has_one_finding_that_cites_the_right_line(
    act, workspace, round, author, reviewer, cited, verdict
):
    act("implementer")
    act(author, round=round)
    reviews = {role: act(role, round=round)["findings"] for role in REVIEWERS}
    [finding] = reviews.pop(reviewer)
    assert not any(reviews.values())
    assert cited in (workspace / finding["path"]).read_text().splitlines()[finding["line"] - 1]
    [ruling] = act("challenger", round=round, findings=[{**finding, "id": "f"}])["verdicts"]
    assert ruling["verdict"] == verdict
    assert (SUBSTRING if verdict == "confirmed" else "non-goal") in ruling["reason"]
