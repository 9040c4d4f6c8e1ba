"""Which files are tests, which files run them, and the two trees that cross old with new."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from machinist_git.objects import ABSENT, Delta, Entry

_TESTS = GitIgnoreSpec.from_lines(
    """
    test/ tests/ __tests__/ spec/ testdata/ __snapshots__/ __mocks__/ e2e/
    test_*.* *_test.* *_tests.* *-test.* *.test.* *.spec.* *_spec.rb test.* tests.* conftest.py
    """.split()  # noqa: SIM905
)
_RUNNERS = GitIgnoreSpec.from_lines(
    """
    makefile gnumakefile *.mk justfile taskfile.y*ml rakefile *test*.sh *check*.sh run*tests.*
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
    setup.cfg pyproject.toml .coveragerc sitecustomize.py usercustomize.py *.pth
    /pytest.py /pytest/ /unittest.py /unittest/
    package.json .npmrc .mocharc* jest.config.* jest.setup.* vitest.* vite.config.* karma.conf.*
    playwright.config.* .rspec phpunit.xml* pom.xml build.gradle* cargo.toml **/.cargo/config*
    """.split()  # noqa: SIM905
)
# The word that a shell would run, or that an interpreter there would: a path, or `-m module`.
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*(?:(?:exec|env|time|(?:uv|poetry) run)\s+)*"
    r"(?:(?:\S*/)?(?:(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|source|\.)\s+(?:-\S+\s+)*)?"
    r"""["']?([^\s;&|()"']+)"""
)


@dataclass(frozen=True)
class Suite:
    """The test files of a repository, as its test commands imply them."""

    commands: Sequence[str]

    def is_test(self, path: str) -> bool:
        return _TESTS.match_file(path.lower())

    def is_runner(self, path: str) -> bool:
        programs = {
            str(PurePosixPath(word)) for each in self.commands for word in _PROGRAM.findall(each)
        }
        module = path.removesuffix(".py").replace("/", ".")
        return _RUNNERS.match_file(path.lower()) or bool({path, module} & programs)

    def as_at_base(self, deltas: Iterable[Delta], base_paths: Iterable[str]) -> dict[str, Entry]:
        """What turns the head into "old tests, new code"; nothing if no old test was touched."""
        touched, added = {}, {}
        for delta in deltas:
            is_added = delta.old.mode == ABSENT
            if is_added and any(delta.path in command for command in self.commands):
                continue  # the base's own command asks for this file
            if self.is_runner(delta.path) or (self.is_test(delta.path) and not is_added):
                touched[delta.path] = delta.old
            elif self.is_test(delta.path):
                added[delta.path] = delta.old
        # New tests may lean on the edited helpers, so they go too, unless that leaves none to run.
        return touched | added if touched and any(map(self.is_test, base_paths)) else touched

    def as_at_head(self, deltas: Sequence[Delta]) -> dict[str, Entry]:
        """What turns the base into "new tests, old code"; nothing if no test was written."""
        tests = {delta.path: delta.new for delta in deltas if self.is_test(delta.path)}
        return tests if any(entry.is_blob for entry in tests.values()) else {}
