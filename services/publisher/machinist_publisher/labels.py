"""Exactly one lifecycle label. The old goes before the new, and a person's own are left alone."""

from dataclasses import dataclass, field

from machinist_events.status import label_of
from machinist_events.story import Phase
from machinist_github.client import Repository

_PHASES: dict[Phase, tuple[str, str]] = {
    "queued": ("c5def5", "Approved, and waiting for Machinist"),
    "planning": ("1d76db", "Machinist is planning the change"),
    "building": ("5319e7", "Machinist is writing or repairing the change"),
    "verifying": ("fbca04", "Machinist is reviewing and testing the change"),
    "ready-for-review": ("0e8a16", "The pull request passed its review and tests"),
    "needs-human": ("d93f0b", "Machinist needs a person's answer or decision"),
    "blocked": ("b60205", "Tooling, credentials or an outage stopped Machinist"),
}
_OURS = frozenset(map(label_of, _PHASES))
LOOKS = {
    "machinist:requested": ("bfd4f2", "Approves this text, and asks Machinist to build it"),
    **{label_of(phase): look for phase, look in _PHASES.items()},
}


@dataclass
class Labels:
    repository: Repository
    _defined: set[str] | None = field(default=None, init=False)

    async def show(self, number: int, phase: Phase) -> None:
        wanted = label_of(phase)
        present = (await self.repository.issue(number)).label_names
        if wanted not in present:
            await self._define(phase)
        for stale in sorted(present.keys() & _OURS - {wanted}):
            await self.repository.remove_label(number, present[stale])
        if wanted not in present:
            await self.repository.add_label(number, wanted)

    async def _define(self, phase: Phase) -> None:
        if self._defined is None:
            self._defined = {label.name.casefold() for label in await self.repository.labels()}
        if (name := label_of(phase)) not in self._defined:
            await self.repository.create_label(name, *LOOKS[name])
            self._defined.add(name)
