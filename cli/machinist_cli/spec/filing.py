"""Files a draft once. A note on disk precedes the request, and outlasts an unknown outcome."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from secrets import token_hex

import msgspec
from msgspec import Struct

from machinist_cli.spec.draft import Draft
from machinist_cli.spec.issue import body_of, labels_of, title_of
from machinist_cli.spec.labels import LABELS
from machinist_cli.spec.store import DraftFile, replace_file
from machinist_cli.terminal import say
from machinist_events.faults import FaultError
from machinist_github import shapes
from machinist_github.client import Repository
from machinist_github.errors import GitHubError

_CLOCK_SKEW = timedelta(days=1)
_LOOK_AFTER_S = (0.5, 2)


class _Note(Struct, frozen=True):
    """A filing that may have reached GitHub."""

    repository: str
    title: str
    draft_name: str
    since: str
    id: str

    @property
    def marker(self) -> str:
        return f"<!-- machinist:spec {self.id} -->"


@dataclass(frozen=True)
class Filing:
    repository: Repository
    file: DraftFile

    async def submit(self, draft: Draft) -> str:
        """Returns the issue's URL."""
        note = self._earlier_note(draft)
        issue = await self._find(note) if note else None
        if note and issue:
            say("An earlier attempt had filed this issue, so it is not filed again.")
        else:
            await self._define(labels_of(draft))
            note = note or self._new_note(draft)
            issue = await self._create(draft, note)
        present = {label.name.casefold() for label in issue.labels}
        if dropped := [name for name in labels_of(draft) if name not in present]:
            say(f"GitHub did not apply {' and '.join(dropped)}. Ask a writer to add them.")
        if (issue.title, issue.body) == (title_of(draft), _body(draft, note)):
            self.file.discard()
        else:
            say(f"The issue's text differs from the draft, which is kept at {self.file.path}.")
        self._path_of(note).unlink(missing_ok=True)
        return issue.html_url

    async def _define(self, names: list[str]) -> None:
        defined = {label.name.casefold() for label in await self.repository.labels()}
        for name in names:
            try:
                if name not in defined:
                    await self.repository.create_label(name, *LABELS[name])
            except GitHubError as error:
                if error.status not in (403, 404):  # who may not write can still open an issue
                    raise

    async def _create(self, draft: Draft, note: _Note) -> shapes.Issue:
        fields = {"title": title_of(draft), "body": _body(draft, note), "labels": labels_of(draft)}
        path = f"{self.repository.path}/issues"
        try:
            return await self.repository.api.write("POST", path, fields, shapes.Issue)
        except FaultError as error:
            if error.fault.kind == "transient":
                with suppress(FaultError):  # the first fault is the one to tell
                    for wait_s in _LOOK_AFTER_S:
                        await asyncio.sleep(wait_s)
                        if issue := await self._find(note):
                            return issue
            raise

    async def _find(self, note: _Note) -> shapes.Issue | None:
        path = f"{self.repository.path}/issues?state=all&since={note.since}"
        newest_first = await self.repository.api.pages(path, list[shapes.Issue])
        return next((it for it in reversed(newest_first) if note.marker in (it.body or "")), None)

    def _earlier_note(self, draft: Draft) -> _Note | None:
        """Known by its file if the draft was edited since, and by its title if it was copied."""
        for path in self.file.path.parent.glob("*.filing"):
            note = msgspec.json.decode(path.read_bytes(), type=_Note)
            is_same = note.draft_name == self.file.path.name or note.title == draft.title
            if is_same and note.repository == draft.repository:
                return note
        return None

    def _new_note(self, draft: Draft) -> _Note:
        since = f"{datetime.now(UTC) - _CLOCK_SKEW:%Y-%m-%dT%H:%M:%SZ}"
        note = _Note(draft.repository, draft.title, self.file.path.name, since, token_hex(8))
        replace_file(self._path_of(note), msgspec.json.encode(note))
        return note

    def _path_of(self, note: _Note) -> Path:
        return self.file.path.with_name(f"{note.id}.filing")


def _body(draft: Draft, note: _Note) -> str:
    return f"{note.marker}\n\n{body_of(draft).rstrip()}"
