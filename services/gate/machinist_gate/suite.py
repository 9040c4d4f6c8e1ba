"""Which files are tests, which files run them, and the two trees that cross old with new."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import dirname
from typing import Self

from pathspec import GitIgnoreSpec

from machinist_gate.harness import Harness, find_harness
from machinist_gate.manifests import is_manifest, steer_alike
from machinist_git.objects import ABSENT, Delta, Entry, Objects

_TESTS = GitIgnoreSpec.from_lines(
    """
    test/ tests/ __tests__/ /spec/ /specs/ testdata/ __snapshots__/ __mocks__/ e2e/ golden/
    test_*.* test-*.* *_test.* *_tests.* *-test.* *-tests.* *.test.* *.spec.* *_spec.rb test.*
    tests.* conftest.py *.bats *.golden *.snap *.expected expected.*
    """.split()  # noqa: SIM905
)
# Any Python module among the tests can take another's place, or run as they are collected.
_RUNNERS = GitIgnoreSpec.from_lines(
    """
    **/test/**/*.py **/tests/**/*.py !test_*.py !*_test.py __mocks__/
    makefile gnumakefile *.mk justfile taskfile.y*ml rakefile run*tests.* .gitattributes
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
    setup.cfg .coveragerc sitecustomize.py usercustomize.py *.pth
    /pytest.py /pytest/ /unittest.py /unittest/
    .npmrc .mocharc* jest.config.* jest.setup.* vitest.* vite.config.* karma.conf.* ava.config.*
    playwright.config.* .rspec phpunit.xml* **/.cargo/config* **/.mvn/*.config
    """.split()  # noqa: SIM905
)
_PLACEHOLDERS = ("__init__.py", ".gitkeep", ".keep")
_SCRIPTS_BYTES_MAX = 10_000_000  # a test command may name a large compiled program


@dataclass(frozen=True)
class Suite:
    """What a change does to the tests, as the base commit's test commands imply them."""

    harness: Harness
    base_paths: Collection[str]
    deltas: Sequence[Delta]  # less the manifests that steer the tests as before

    @classmethod
    async def read(cls, objects: Objects, commands: Sequence[str], base: str, head: str) -> Self:
        files = await objects.listing(base, deep=True)

        async def read(paths: Sequence[str]) -> list[bytes]:
            return await objects.contents([files[path].sha for path in paths], _SCRIPTS_BYTES_MAX)

        harness = await find_harness(commands, files, read)
        deltas = [d for d in await objects.deltas(base, head) if await _matters(d, objects, files)]
        return cls(harness, files, deltas)

    def as_at_base(self) -> dict[str, Entry]:
        """What turns the head into "old tests, new code"; nothing if no old test was touched."""
        touched, added = {}, {}
        for delta in self.deltas:
            path = delta.path
            if delta.old.mode != ABSENT:
                if self._judges(path):
                    touched[path] = delta.old
            elif path in self.harness.programs | self.harness.named:
                continue  # the base's own command asks for this file
            elif _is_test(path) and not self._has_tests:
                continue  # the first tests, and what they need: without them none would run
            elif _is_runner(path):
                touched[path] = delta.old
            elif self._judges(path):
                added[path] = delta.old
        # New tests may lean on the edited helpers, so they go too.
        return touched | added if touched else {}

    def as_at_head(self) -> dict[str, Entry]:
        """What turns the base into "new tests, old code"; nothing if no test was written."""
        moved = {d.path: d.new for d in self.deltas if self._judges(d.path)}
        tests = (path for path in moved if _is_test(path) or self.harness.holds(path))
        if not any(moved[path].is_blob for path in tests):
            return {}
        return {path: entry for path, entry in moved.items() if not is_manifest(path)}

    def tampered(self, altered: Collection[str]) -> list[str]:
        """Of the paths that the head's `setup` wrote, the old tests and the files that run them."""
        return sorted(
            path
            for path in altered
            if (self._judges(path) if path in self.base_paths else _is_runner(path))
        )

    @cached_property
    def _has_tests(self) -> bool:
        return any(_is_test(path) and not path.endswith(_PLACEHOLDERS) for path in self.base_paths)

    def _judges(self, path: str) -> bool:
        return _is_test(path) or _is_runner(path) or self.harness.holds(path)


def _is_test(path: str) -> bool:
    return _TESTS.match_file(_spelt(path))


def _is_runner(path: str) -> bool:
    return is_manifest(path) or _RUNNERS.match_file(_spelt(path))


def _spelt(path: str) -> str:
    return path.lower().replace("\n", " ")  # pathspec's `**` stops at a line's end


async def _matters(delta: Delta, objects: Objects, base_paths: Collection[str]) -> bool:
    if not is_manifest(delta.path) or _is_test(delta.path):
        return True
    if delta.old.mode == ABSENT:
        # A new package's manifest has no old tests to steer.
        folder = dirname(delta.path)
        return not folder or any(path.startswith(f"{folder}/") for path in base_paths)
    return not steer_alike(delta.path, *await objects.contents([delta.old.sha, delta.new.sha]))
