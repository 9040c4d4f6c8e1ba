"""What Machinist cannot give the agents and the tests, so that it can say so plainly."""

import re

from machinist_git.objects import Objects

_IMAGE = re.compile(r"!\[[^\]]{0,500}\][(\[]|<img\s", re.IGNORECASE)


async def caveats_of(objects: Objects, commit: str, issue_body: str) -> tuple[str, ...]:
    modules, attributes = await objects.contents(
        [f"{commit}:.gitmodules", f"{commit}:.gitattributes"]
    )
    caveats = {
        "Submodules are not checked out: their folders are empty for the agents and the tests.": (
            modules.strip()
        ),
        "Git LFS content is not fetched: the agents and the tests see only its pointer files.": (
            b"filter=lfs" in attributes
        ),
        "The issue has an image, which the agents cannot see.": _IMAGE.search(issue_body),
    }
    return tuple(caveat for caveat, holds in caveats.items() if holds)
