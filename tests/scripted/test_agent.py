import ast
import sys

import pytest

from machinist_testkit.agent.script import RawText, Ruling, Turn, write_agent

AWKWARD = "'''\"\"\" \\n {x} %s $HOME é 家 \r\n\0"


@pytest.mark.parametrize(
    ("role", "fields"),
    [
        ("planner", {"plan", "acceptance_criteria", "question"}),
        ("implementer", {"summary", "question"}),
        ("fixer", {"summary", "question"}),
        ("reviewer.security", {"findings"}),
        ("challenger", {"verdicts"}),
        ("scribe", {"title", "body"}),
    ],
)
def test_a_role_without_a_turn_just_answers(play, workspace, role, fields):
    played = play({}, role)
    assert (played.exit_code, played.answer.keys()) == (0, fields)
    assert list(workspace.iterdir()) == []


def test_turns_follow_the_round_and_the_last_repeats(play):
    script = {"fixer": [Turn(answer="first"), Turn(answer="second")]}
    answers = [play(script, "fixer", round=round).answer for round in (0, 1, 5)]
    assert answers == ["first", "second", "second"]


def test_a_turn_deletes_then_writes_then_runs_its_command(play, workspace):
    (workspace / "folder").mkdir()
    (workspace / "folder" / "old").touch()
    (workspace / "file").touch()
    turn = Turn(
        delete=["folder", "file", "absent"],
        write={"folder/deep/new": AWKWARD},
        shell='{ echo "$MACHINIST_ROLE"; cat - folder/deep/new; } > seen',
    )
    assert play({"implementer": turn}, "implementer").answer["question"] is None
    assert (workspace / "seen").read_bytes().decode() == f"implementer\nthe prompt{AWKWARD}"
    assert {path.name for path in workspace.rglob("*")} == {"folder", "deep", "new", "seen"}


@pytest.mark.parametrize(
    ("turn", "outcome"),
    [
        (Turn(answer={"findings": []}), (0, '{"findings": []}')),
        (Turn(answer=RawText("Looks good to me, é")), (0, "Looks good to me, é")),
        (Turn(answer=None), (0, None)),
        (Turn(shell='printf 7 > "$MACHINIST_OUTPUT"'), (0, "7")),
        (Turn(answer=[], exit_code=3), (3, "[]")),
        (Turn(shell="exit 9", answer=[]), (9, None)),
        (Turn(shell="kill -9 $$", answer=[]), (137, None)),
    ],
)
def test_a_turn_decides_the_answer_and_the_exit_code(play, turn, outcome):
    assert play({"reviewer.style": turn}, "reviewer.style") == outcome


def test_the_challenger_rules_by_title_and_confirms_the_rest(play):
    findings = [{"id": "a", "title": "Off by one"}, {"id": "b", "title": "Tags are unbounded"}]
    script = {"challenger": Turn(verdicts={"unbounded": Ruling("refuted", AWKWARD)})}
    first, second = play(script, "challenger", findings=findings).answer["verdicts"]
    assert (first["id"], first["verdict"]) == ("a", "confirmed")
    assert second == {"id": "b", "verdict": "refuted", "reason": AWKWARD}


def test_a_misspelt_role_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"reviewer\.test'"):
        write_agent(tmp_path / "agent", {"reviewer.test": Turn()})


def test_the_agent_has_the_syntax_of_python_3_9_and_imports_only_its_library(tmp_path):
    tree = ast.parse(write_agent(tmp_path / "agent", {}).read_text(), feature_version=(3, 9))
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=[ast.alias(name=module)]) | ast.ImportFrom(module=module):
                assert module in sys.stdlib_module_names
            case ast.BinOp(op=operator):
                assert not isinstance(operator, ast.BitOr), "3.9 cannot evaluate `A | None`"
