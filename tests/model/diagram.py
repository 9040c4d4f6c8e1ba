"""The diagram of the docs, drawn from the changes of phase that a search has seen."""

from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/state-machine.md"

_BEGIN, _END = "<!-- diagram -->\n", "<!-- end of diagram -->\n"
_PHASES = (
    "queued",
    "planning",
    "building",
    "verifying",
    "ready-for-review",
    "needs-human",
    "blocked",
)


def redrawn(page, arrows):
    before, rest = page.split(_BEGIN)
    return f"{before}{_BEGIN}{_mermaid(arrows)}{_END}{rest.split(_END)[1]}"


def _mermaid(arrows):
    causes, order = defaultdict(set), (None, *_PHASES)
    for source, cause, target in arrows:
        causes[source, target].add(cause)
    lines = [f'state "{phase}" as {_id(phase)}' for phase in _PHASES if _id(phase) != phase]
    for pair in sorted(causes, key=lambda pair: [order.index(phase) for phase in pair]):
        lines.append(f"{' --> '.join(map(_id, pair))}: {', '.join(sorted(causes[pair]))}")
    return "".join(["```mermaid\nstateDiagram-v2\n", *(f"    {line}\n" for line in lines), "```\n"])


def _id(phase):
    return phase.replace("-", "_") if phase else "[*]"
