"""The draft's file under the home. It is written at every change, so that no ending loses it."""

import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from secrets import token_hex

from machinist_cli.spec.draft import Draft, clean, read, write
from machinist_config import saved
from machinist_screening.secrets import Secrets

_FILE_BYTES_MAX = 1_000_000


@dataclass(frozen=True)
class DraftFile:
    path: Path
    secrets: Secrets

    @property
    def transcript(self) -> Path:
        return self.path.with_suffix(".log")

    @property
    def way_back(self) -> str:
        command = shlex.join(["machinist", "spec", "--draft", str(self.path)])
        return f"The draft is saved. Go on with: {command}"

    def load(self) -> Draft:
        return read(self.secrets.redact(text_of(self.path)))

    def settled(self, draft: Draft) -> Draft:
        """The draft as it would be once saved and loaded: tidy, and without credentials."""
        return read(self.secrets.redact(write(draft)))

    def save(self, draft: Draft) -> Draft:
        draft = self.settled(draft)
        replace_file(self.path, write(draft).encode())
        return draft

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self.transcript.unlink(missing_ok=True)


def place_for(home: Path, given: Path | None) -> Path:
    """A draft from elsewhere is copied, so that the user's own file is never written to."""
    folder = home / "drafts"
    for each in (home, folder):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    if given and given.resolve().parent == folder.resolve():
        return folder / given.resolve().name
    return folder / f"{time.strftime('%Y-%m-%d')}-{token_hex(4)}.md"


def text_of(path: Path) -> str:
    return clean(saved.text_of(saved.read_within(path, _FILE_BYTES_MAX), str(path)))


def replace_file(path: Path, data: bytes) -> None:
    """Whole or not at all."""
    unfinished = path.with_name(f"{path.name}.new")
    unfinished.write_bytes(data)
    unfinished.replace(path)
