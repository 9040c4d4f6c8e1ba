"""What each role must answer. An answer that does not fit is a fault, never a verdict."""

import json
from dataclasses import dataclass
from functools import cache
from itertools import starmap
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from machinist_events import steps
from machinist_events.faults import FaultError
from machinist_events.story import Story
from machinist_screening.secrets import Secrets
from machinist_screening.text import cut, one_line, plain

FINDINGS_MAX = 50
PRIORITIES = ("p0", "p1", "p2", "p3")
EFFORTS = ("s", "m", "l")
_CRITERIA_MAX = 100
_PROSE_BYTES_MAX = 20_000
_DETAIL_BYTES_MAX = 4_000
_REASON_BYTES_MAX = 1_500
_WORDS = ("severity", "verdict")


class Asked(Struct):
    question: str | None = None


class Planned(Struct):
    plan: str
    acceptance_criteria: list[str]
    question: str | None = None


class Built(Struct):
    summary: str
    question: str | None = None


class Raised(Struct):
    severity: Literal["blocker", "major", "minor"]
    title: str
    detail: str
    path: str | None = None
    line: Annotated[int, Meta(ge=0, le=2**31)] | None = None


class Reviewed(Struct):
    findings: list[Raised]


class Challenged(Struct):
    verdicts: list[steps.Verdict]


class Described(Struct):
    title: str
    body: str


class Drafted(Struct, kw_only=True):
    """A spec, and what its author would like to ask."""

    title: str
    problem: str
    acceptance_criteria: list[str]
    non_goals: list[str] = []
    checklist: list[str] = []
    priority: Annotated[str, Meta(extra_json_schema={"enum": list(PRIORITIES)})]
    effort: Annotated[str, Meta(extra_json_schema={"enum": list(EFFORTS)})]
    questions: list[str] = []


type Answer = Planned | Built | Reviewed | Challenged | Described

_SHAPES: dict[str, type[Answer]] = {
    "planner": Planned,
    "implementer": Built,
    "fixer": Built,
    "challenger": Challenged,
    "scribe": Described,
    **dict.fromkeys(steps.REVIEWERS, Reviewed),
}


@cache
def schema(role: steps.Role | Literal["spec"]) -> dict[str, Any]:
    """The role's JSON Schema, with its root inlined."""
    shape = Drafted if role == "spec" else _SHAPES[role]
    definitions = msgspec.json.schema(shape)["$defs"]
    root: dict[str, Any] = definitions.pop(shape.__name__)
    return root | ({"$defs": definitions} if definitions else {})


def decode[T](raw: bytes, shape: type[T]) -> T:
    try:
        value = json.loads(raw.decode("utf-8-sig", "replace"), object_hook=_in_lower_case)
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise _broken(str(error)) from error
    except (ValueError, RecursionError) as error:
        raise _broken("it is not JSON") from error


def decode_draft(raw: bytes) -> Drafted:
    """Whoever has questions may leave out what depends on the answers."""
    given = {key: value for key, value in decode(raw, dict[str, Any]).items() if value is not None}
    blank: dict[str, Any] = dict.fromkeys(("title", "problem", "priority", "effort"), "")
    blank["acceptance_criteria"] = []
    return decode(json.dumps(blank | given if given.get("questions") else given).encode(), Drafted)


@dataclass(frozen=True)
class Reading:
    """Turns one role's raw answer into a result that is fit for the log."""

    role: steps.Role
    story: Story
    secrets: Secrets

    def result(self, raw: bytes) -> steps.Result:
        shape = _SHAPES[self.role]
        # Whoever has to ask may well have nothing else to give.
        if shape in (Planned, Built) and (question := (decode(raw, Asked).question or "").strip()):
            return steps.Question(self._text(question, _DETAIL_BYTES_MAX))
        answer: Answer = decode(raw, shape)
        match answer:
            case Planned(plan, criteria):
                if len(criteria) > _CRITERIA_MAX:
                    raise _broken(f"it has over {_CRITERIA_MAX} acceptance criteria")
                kept = tuple(self._text(each, _REASON_BYTES_MAX) for each in criteria)
                return steps.Plan(self._text(plan, _PROSE_BYTES_MAX), kept)
            case Built(summary):
                return steps.Change(self._text(summary, _DETAIL_BYTES_MAX), None)
            case Reviewed(findings):
                if len(findings) > FINDINGS_MAX:
                    raise _broken(f"it has over {FINDINGS_MAX} findings")
                return steps.Review(tuple(starmap(self._finding, enumerate(findings, 1))))
            case Challenged(verdicts):
                return steps.Challenge(self._verdicts(verdicts))
            case Described(title, body):
                title = self._line(title) or self._line(self.story.issue.title)
                return steps.Prose(title, self._text(body, _PROSE_BYTES_MAX))

    def _finding(self, number: int, raised: Raised) -> steps.Finding:
        return steps.Finding(
            id=f"{len(self.story.rounds)}-{self.role.removeprefix('reviewer.')}-{number}",
            raised_by=self.role,
            severity=raised.severity,
            title=self._line(raised.title) or "Untitled",
            detail=self._text(raised.detail, _DETAIL_BYTES_MAX),
            path=raised.path and self._line(raised.path),
            line=raised.line,
        )

    def _verdicts(self, verdicts: list[steps.Verdict]) -> tuple[steps.Verdict, ...]:
        """One for each finding at most. Where the challenger says both, the finding stands."""
        confirmed_last = sorted(verdicts, key=lambda each: each.verdict == "confirmed")
        by_id = {each.id.strip().lower(): each for each in confirmed_last}
        findings = self.story.round.findings if self.story.round else ()
        return tuple(
            steps.Verdict(finding.id, each.verdict, self._text(each.reason, _REASON_BYTES_MAX))
            for finding in findings
            if (each := by_id.get(finding.id))
        )

    def _text(self, text: str, bytes_max: int) -> str:
        return cut(self.secrets.redact(plain(text)).strip(), bytes_max)

    def _line(self, text: str) -> str:
        return one_line(self.secrets.redact(plain(text)))


def _in_lower_case(fields: dict[str, Any]) -> dict[str, Any]:
    words = {key: fields[key] for key in _WORDS if isinstance(fields.get(key), str)}
    return fields | {key: word.strip().lower() for key, word in words.items()}


def _broken(how: str) -> FaultError:
    return FaultError(
        f"The agent's answer does not fit its schema: {how}",
        "Check the agent program and its model.",
        kind="transient",
    )
