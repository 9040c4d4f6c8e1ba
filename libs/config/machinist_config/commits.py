"""The `[commits]` table."""

import re
from pathlib import Path

from machinist_config.values import Table


class CommitSettings(Table, frozen=True):
    author_name: str | None = None
    author_email: str | None = None
    signing_key_file: Path | None = None

    def __post_init__(self) -> None:
        name, email = self.author_name, self.author_email
        if name is not None and not (re.search(r"\w", name) and _fits_a_commit(name)):
            raise ValueError("`author_name` must be one line of words, without < or >")
        if email is not None and not (re.fullmatch(r"\S+@\S+", email) and _fits_a_commit(email)):
            raise ValueError(f"`author_email` {email!r} is not an address")
        if self.signing_key_file and not email:
            raise ValueError(
                "`signing_key_file` needs `author_email`, an address of the account that has the "
                "key, or GitHub cannot verify the signature"
            )


def _fits_a_commit(text: str) -> bool:
    return not re.search(r"[<>\x00-\x1f]", text)
