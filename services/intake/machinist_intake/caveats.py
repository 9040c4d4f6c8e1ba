"""What Machinist cannot give the agents and the tests, so that it can say so plainly."""

import re
from posixpath import basename

from machinist_git.objects import GITLINK, Objects

_IMAGE = re.compile(r"!\[[^\]]{0,500}\][(\[]|<img\s", re.IGNORECASE)
_LFS = re.compile(rb"^[^#\n]*filter=lfs", re.MULTILINE)
_ATTRIBUTES_BYTES_MAX = 2_000_000


async def caveats_of(objects: Objects, commit: str, issue_body: str) -> tuple[str, ...]:
    files = await objects.listing(commit, deep=True)
    names = [e.sha for path, e in files.items() if basename(path) == ".gitattributes"]
    attributes = await objects.contents(names, _ATTRIBUTES_BYTES_MAX)
    caveats = {
        "Submodules are not checked out: their folders are empty for the agents and the tests.": (
            ".gitmodules" in files or any(entry.mode == GITLINK for entry in files.values())
        ),
        "Git LFS content is not fetched: the agents and the tests see only its pointer files.": (
            any(map(_LFS.search, attributes))
        ),
        "The issue has an image, which the agents cannot see.": _IMAGE.search(issue_body),
    }
    return tuple(caveat for caveat, holds in caveats.items() if holds)
