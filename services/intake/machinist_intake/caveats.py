"""What Machinist cannot give the agents and the tests, so that it can say so plainly."""

import re

from async_lru import alru_cache

from machinist_git.objects import GITLINK, Objects

_IMAGE = re.compile(r"!\[[^\]]{0,500}\][(\[]|<img\s", re.IGNORECASE)
_LFS = re.compile(rb"^[^#\n]*filter=lfs", re.MULTILINE)
_ATTRIBUTES_BYTES_MAX = 2_000_000
_COMMITS_MAX = 256


async def caveats_of(objects: Objects, commit: str, issue_body: str) -> tuple[str, ...]:
    unseen = ("The issue has an image, which the agents cannot see.",)
    return await _of_files(objects, commit) + (unseen if _IMAGE.search(issue_body) else ())


@alru_cache(_COMMITS_MAX)  # it takes a look at every path
async def _of_files(objects: Objects, commit: str) -> tuple[str, ...]:
    files = await objects.listing(commit, deep=True)
    names = [e.sha for path, e in files.items() if f"/{path}".endswith("/.gitattributes")]
    attributes = await objects.contents(names, _ATTRIBUTES_BYTES_MAX)
    caveats = {
        "Submodules are not checked out: their folders are empty for the agents and the tests.": (
            ".gitmodules" in files or any(entry.mode == GITLINK for entry in files.values())
        ),
        "Git LFS content is not fetched: the agents and the tests see only its pointer files.": (
            any(map(_LFS.search, attributes))
        ),
    }
    return tuple(caveat for caveat, holds in caveats.items() if holds)
