"""The issue that a draft becomes. A draft that does not fit is refused, and never cut."""

from machinist_agent_runner.answers import EFFORTS, PRIORITIES
from machinist_agent_runner.sections import HEADINGS
from machinist_cli.spec.draft import Draft
from machinist_screening.markdown import Markdown, defuse, render
from machinist_screening.text import one_line

_TITLE_CHARACTERS_MAX = 256
_BODY_BYTES_MAX = 60_000  # GitHub takes 65,536 characters, and does not say how it counts them


def flaws_of(draft: Draft) -> str:
    """Every reason why the draft cannot be filed; empty if it can."""
    flaws = []
    if not draft.title:
        flaws.append("it has no title")
    if len(title_of(draft)) > _TITLE_CHARACTERS_MAX:
        flaws.append(f"its title is over {_TITLE_CHARACTERS_MAX} characters")
    if not draft.problem:
        flaws.append("it states no problem")
    if not draft.acceptance_criteria:
        flaws.append("it has no acceptance criteria")
    for name, value, choices in (
        ("priority", draft.priority, PRIORITIES),
        ("effort", draft.effort, EFFORTS),
    ):
        if value not in choices:
            flaws.append(f"its {name} {one_line(value, 40)!r} is not one of {', '.join(choices)}")
    if (size_bytes := len(body_of(draft).encode())) > _BODY_BYTES_MAX:
        flaws.append(f"it takes {size_bytes:,} bytes, and an issue holds {_BODY_BYTES_MAX:,}")
    return "; ".join(flaws)


def title_of(draft: Draft) -> str:
    return defuse(draft.title)


def labels_of(draft: Draft) -> list[str]:
    return [f"priority:{draft.priority}", f"effort:{draft.effort}"]


def body_of(draft: Draft) -> Markdown:
    texts = {
        "problem": render(t"{draft.problem:prose}"),
        "acceptance_criteria": _list(draft.acceptance_criteria),
        "non_goals": _list(draft.non_goals),
        "checklist": _list(draft.checklist, "- [ ]"),
        "questions": _list(draft.questions),
        # Only in a fenced block does every character stand as it was typed.
        "request": render(t"{draft.request:block}"),
        "answers": render(t"{draft.dialogue:block}"),
    }
    sections = [
        render(t"## {heading}\n\n{texts[name]}\n\n")
        for name, heading in HEADINGS.items()
        if getattr(draft, name)
    ]
    return Markdown("".join(sections))


def _list(items: tuple[str, ...], bullet: str = "-") -> Markdown:
    lines = [render(t"{Markdown(bullet)} {item}") for item in items]
    return render(t"{lines}")
