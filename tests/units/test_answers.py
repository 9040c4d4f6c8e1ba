import json

import jsonschema
import pytest

from machinist_agent_runner import answers, prompt
from machinist_events.faults import FaultError
from machinist_events.steps import ROLES, Change, Plan, Question, Verdict
from machinist_screening.secrets import Secrets
from tests.core.table import assigned, raised

FINDING = {"severity": "blocker", "title": "T", "detail": "D"}


def read(role, answer):
    story = assigned().play(until="challenger", tests=raised()).run
    raw = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
    return answers.Reading(role, story, Secrets(["the-real-model-key"])).result(raw)


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"Looks good to me!",
        b"[" * 100_000,
        None,
        {},
        {"findings": None},
        {"findings": "none"},
        {"verdict": "approved"},
        {"findings": [FINDING | {"severity": "critical"}]},
        {"findings": [FINDING] * 51},
    ],
    ids=lambda answer: str(answer)[:30],
)
def test_a_broken_review_is_a_fault_and_never_an_approval(answer):
    with pytest.raises(FaultError, match="does not fit") as caught:
        read("reviewer.style", answer)
    assert caught.value.fault.kind == "transient"


def test_an_untidy_answer_reads_as_the_clean_one():
    untidy = {"findings": [FINDING | {"severity": "Blocker", "confidence": 1}], "notes": ""}
    saved = ("\ufeff" + json.dumps(untidy, indent=1).replace("\n", "\r\n")).encode()
    assert read("reviewer.style", saved) == read("reviewer.style", {"findings": [FINDING]})
    assert read("fixer", {"summary": "S", "question": " "}) == Change("S", None)


def test_a_question_needs_nothing_else():
    assert read("planner", {"plan": None, "question": "Why?"}) == Question("Why?")


def test_text_is_redacted_cleaned_and_cut_before_it_is_logged():
    hostile = {"title": "the-real-\x1b[0mmodel-key\ud800", "detail": "x" * 10_000}
    [finding] = read("reviewer.style", {"findings": [FINDING | hostile]}).findings
    assert finding.title == "[redacted]"
    assert len(finding.detail.encode()) <= 4_000
    assert "cut" in finding.detail


def test_a_plan_is_redacted_and_bounded():
    plan = {"plan": "the-real-\x1b[0mmodel-key", "acceptance_criteria": ["the-real-model-key"]}
    assert read("planner", plan) == Plan("[redacted]", ("[redacted]",))
    with pytest.raises(FaultError, match="over 100"):
        read("planner", plan | {"acceptance_criteria": [""] * 101})


def test_a_finding_both_confirmed_and_refuted_stands_and_a_made_up_one_is_dropped():
    given = [("reviewer.tests", "confirmed"), ("reviewer.tests", "refuted"), ("other", "refuted")]
    verdicts = [{"id": id, "verdict": verdict, "reason": "R"} for id, verdict in given]
    result = read("challenger", {"verdicts": verdicts})
    assert result.verdicts == (Verdict("reviewer.tests", "confirmed", "R"),)


@pytest.mark.parametrize("role", ROLES)
def test_the_schema_that_an_agent_gets_refuses_an_empty_answer(role):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({}, answers.schema(role))


def test_a_misnamed_prompt_file_is_refused(tmp_path):
    (tmp_path / "planer.md").write_text("Plan.")
    with pytest.raises(FaultError, match="planer"):
        prompt.load_pages(tmp_path)


def test_a_spec_may_be_only_its_questions_but_not_simply_empty():
    assert answers.decode_draft(b'{"questions": ["Why?"], "effort": null}').questions == ["Why?"]
    with pytest.raises(FaultError, match="title"):
        answers.decode_draft(b'{"questions": []}')
