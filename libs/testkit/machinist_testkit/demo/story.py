"""The demo's repository, issue and script. What its agents say about the code is true.

`project/` holds the sample in three layers: the repository as the demo finds it, the implementer's
files and the fixer's. Each name ends in `.txt`, so that our own tools take none of it for ours.
"""

from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

from machinist_testkit.agent.script import Ruling, Script, Turn

REPOSITORY = "acme/notes"

ISSUE_TITLE = "Let notes carry tags, and filter by tag"
ISSUE_BODY = """\
Past a few dozen notes, `GET /notes` is too long to read. People want to label their notes and list
only those with one label.

## Acceptance criteria

- [ ] `POST /notes` takes an optional list of `tags`, and every note is returned with its tags.
- [ ] `GET /notes?tag=work` lists only the notes that have exactly that tag.
- [ ] Tags that are not a list of non-empty strings are refused with 400.
- [ ] Tests cover each of these.

## Non-goals

- Limits on the number or length of tags. Size limits will come for all fields at once.
- Renaming tags, and filtering by more than one.
"""

_PLAN = {
    "plan": (
        "1. Give `Note` a tuple of tags, and `Store.find` an optional tag to match exactly.\n"
        "2. In `notes/api.py`, validate `tags` on creation and read `tag` from the query string.\n"
        "3. Add `tests/test_tags.py`, and document both in the README."
    ),
    "acceptance_criteria": [
        "A note is returned with the tags that it was created with.",
        "`GET /notes?tag=work` lists only the notes that have exactly that tag.",
        "Tags that are not a list of non-empty strings are refused with 400.",
    ],
    "question": None,
}

_WEAK_TEST = {
    "severity": "blocker",
    "title": "The filter test cannot tell exact matching from substring matching",
    "detail": (
        "The issue asks for exactly that tag, but the only fixtures are `work` and `home`, and "
        "neither contains the other. A filter that matched substrings would pass this test too."
    ),
    "path": "tests/test_tags.py",
    "line": 23,
}
_CONFIRMATION = Ruling(
    "confirmed",
    "With `any(tag in each for each in note.tags)` as the filter, every test still passes. "
    "Nothing holds the code to the second acceptance criterion.",
)

_UNBOUNDED_TAGS = {
    "severity": "blocker",
    "title": "Tags are unbounded in number and length",
    "detail": "One request can attach any number of tags of any length, and all stay in memory.",
    "path": "notes/api.py",
    "line": 48,
}
_REFUTATION = Ruling(
    "refuted",
    "Outside the spec: the issue lists limits on tags as a non-goal. A note's text is already "
    "unbounded on the base branch, so this change lets a client do nothing new.",
)

_PULL_REQUEST = {
    "title": "Add tags to notes, with an exact-match filter",
    "body": (
        "A note can now be created with `tags`, and `GET /notes?tag=work` lists the notes that "
        "have that tag. Matching is exact, so `work` finds neither `homework` nor `workshop`. "
        "Tags that are not a list of non-empty strings get a 400.\n\n"
        "Existing clients need no change: a note created without tags has an empty list. As the "
        "issue asks, nothing limits the number or length of tags yet."
    ),
}


def files() -> dict[str, str]:
    """The repository before the change, by path."""
    return _layer("base")


def script() -> Script:
    """Round one ends in a strike for a weak test; round two's only finding is refuted."""
    built = {"summary": "Added tags to notes, the `tag` filter, and tests.", "question": None}
    fixed = {"summary": "Added near misses to the filter test's fixtures.", "question": None}
    return {
        "planner": Turn(sleep_s=0.6, answer=_PLAN),
        "implementer": Turn(sleep_s=0.9, write=_layer("tagging"), answer=built),
        "reviewer.correctness": Turn(sleep_s=0.6),
        "reviewer.security": [
            Turn(sleep_s=0.5),
            Turn(sleep_s=0.8, answer={"findings": [_UNBOUNDED_TAGS]}),
        ],
        "reviewer.tests": [Turn(sleep_s=0.8, answer={"findings": [_WEAK_TEST]}), Turn(sleep_s=0.5)],
        "reviewer.style": Turn(sleep_s=0.3),
        "challenger": Turn(
            sleep_s=0.6, verdicts={"substring matching": _CONFIRMATION, "unbounded": _REFUTATION}
        ),
        "fixer": Turn(sleep_s=0.7, write=_layer("near-misses"), answer=fixed),
        "scribe": Turn(sleep_s=0.5, answer=_PULL_REQUEST),
    }


def _layer(name: str) -> dict[str, str]:
    return dict(sorted(_walk(resources.files() / "project" / name, "")))


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, str]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}{entry.name}/")
        elif entry.name.endswith(".txt"):
            yield prefix + entry.name.removesuffix(".txt"), entry.read_text()
