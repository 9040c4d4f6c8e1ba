"""A spec before it is filed, and the Markdown that a person edits. Reading undoes writing."""

import re
from collections import defaultdict
from dataclasses import dataclass

from machinist_agent_runner.sections import HEADINGS, items_of, section_named
from machinist_events.faults import FaultError
from machinist_screening.invisible import without_invisible
from machinist_screening.text import one_line, plain

_LISTS = ("acceptance_criteria", "non_goals", "checklist", "questions")
_SETTING = re.compile(r"\s*+(repository|priority|effort)\s*+:(.*)", re.IGNORECASE)
_TITLE = re.compile(r"\s*+#(?!#)(.*)")
_HEADING = re.compile(r"\\*+ {0,3}#{1,6}(.*)")
_QUESTION = re.compile(r"^Q:", re.IGNORECASE | re.MULTILINE)
_ANSWER = re.compile(r"^A:", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Exchange:
    question: str
    answer: str


@dataclass(frozen=True, kw_only=True)
class Draft:
    repository: str = ""
    title: str = ""
    priority: str = ""
    effort: str = ""
    problem: str = ""
    acceptance_criteria: tuple[str, ...] = ()
    non_goals: tuple[str, ...] = ()
    checklist: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()
    # The user's own words. No agent's answer reaches these two.
    request: str = ""
    answers: tuple[Exchange, ...] = ()

    @property
    def is_only_a_request(self) -> bool:
        return bool(self.request) and not (self.title or self.problem or self.acceptance_criteria)

    @property
    def dialogue(self) -> str:
        return "\n\n".join(f"Q: {_line(each.question)}\nA: {each.answer}" for each in self.answers)


def clean(text: str) -> str:
    """Without a byte-order mark, CRLF, or anything else that its reader would not see."""
    return without_invisible(plain(text))


def write(draft: Draft) -> str:
    texts = {"problem": draft.problem, "request": draft.request, "answers": draft.dialogue}
    for name in _LISTS:
        texts[name] = "\n".join(f"- {_line(item)}" for item in getattr(draft, name))
    blocks = [
        f"# {_line(draft.title)}",
        f"Repository: {draft.repository}\n"
        f"Priority: {_line(draft.priority)}\nEffort: {_line(draft.effort)}",
    ]
    for name, heading in HEADINGS.items():
        lines = clean(texts[name]).strip().split("\n")
        blocks += [f"## {heading}", "\n".join(f"\\{it}" if _section(it) else it for it in lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def read(text: str) -> Draft:
    """Raises `FaultError` rather than drop a line that has no place."""
    lines = clean(text).strip().split("\n")
    title = _TITLE.fullmatch(lines[0])
    sections: defaultdict[str, list[str]] = defaultdict(list)
    current = ""
    for line in lines[1:] if title else lines:
        name = _section(line)
        if name and not line.startswith("\\"):
            current = name
        elif current in _LISTS and line.startswith("##"):
            raise _misplaced(line, f"Use only these headings: {', '.join(HEADINGS.values())}.")
        else:
            sections[current].append(line[1:] if name else line)
    texts = {name: "\n".join(sections[name]).strip() for name in HEADINGS}
    settings = _settings(sections[""])
    return Draft(
        repository=settings.get("repository", ""),
        title=_line(title[1]) if title else "",
        priority=settings.get("priority", "").lower(),
        effort=settings.get("effort", "").lower(),
        problem=texts["problem"],
        acceptance_criteria=tuple(items_of(texts["acceptance_criteria"])),
        non_goals=tuple(items_of(texts["non_goals"])),
        checklist=tuple(items_of(texts["checklist"])),
        questions=tuple(items_of(texts["questions"])),
        request=texts["request"],
        answers=tuple(map(_exchange, filter(str.strip, _QUESTION.split(texts["answers"])))),
    )


def _section(line: str) -> str | None:
    """The section that a line would open, but for any backslashes before it."""
    heading = _HEADING.fullmatch(line)
    return section_named(heading[1]) if heading else None


def _settings(lines: list[str]) -> dict[str, str]:
    settings = {}
    for line in filter(str.strip, lines):
        if not (setting := _SETTING.fullmatch(line)):
            raise _misplaced(line, "Start with `# Title`, and put other text under `## Problem`.")
        settings[setting[1].lower()] = setting[2].strip()
    return settings


def _exchange(text: str) -> Exchange:
    *question, answer = _ANSWER.split(text, maxsplit=1)
    return Exchange(_line("".join(question)), answer.strip())


def _line(text: str) -> str:
    return " ".join(clean(text).split())


def _misplaced(line: str, remedy: str) -> FaultError:
    return FaultError(f"The draft has no place for the line {one_line(line, 80)!r}", remedy)
