import pytest

from machinist_gate.suite import Suite
from machinist_git.objects import ABSENT, Delta, Entry

NONE, OLD, NEW = Entry(ABSENT, "0"), Entry("100644", "old"), Entry("100644", "new")


@pytest.mark.parametrize(
    ("command", "path", "restored"),
    [
        ("make test", "Makefile", True),
        ("pytest", "pkg/conftest.py", True),
        ("pytest", "tests/data/case.json", True),
        ("npm test", "web/app.spec.ts", True),
        ("go test ./...", "pkg/a_test.go", True),
        ("cd x && CI=1 ./verify", "verify", True),
        ("/usr/bin/python3 -B tools/verify.py", "tools/verify.py", True),
        ("python -m tools.verify", "tools/verify.py", True),
        ("grep -q fixed app.txt", "app.txt", False),
        ("python -c 'import calc'", "calc.py", False),
        ("pytest", "src/latest.py", False),
        ("pytest", "src/contest.py", False),
    ],
)
def test_which_edits_are_undone_for_the_old_tests(command, path, restored):
    entries = Suite([command]).as_at_base([Delta(path, OLD, NEW)], [path])
    assert entries == ({path: OLD} if restored else {})


def test_a_new_test_alone_touches_no_old_one():
    deltas = [Delta("tests/test_new.py", NONE, NEW), Delta("app.py", OLD, NEW)]
    assert Suite(["pytest"]).as_at_base(deltas, ["tests/test_old.py"]) == {}
    assert Suite(["pytest"]).as_at_head(deltas) == {"tests/test_new.py": NEW}


def test_a_new_file_that_steers_the_runner_is_removed_with_the_tests_that_may_need_it():
    deltas = [Delta("conftest.py", NONE, NEW), Delta("test_new.py", NONE, NEW)]
    suite = Suite(["pytest"])
    assert suite.as_at_base(deltas, ["test_old.py"]) == {"conftest.py": NONE, "test_new.py": NONE}
    assert suite.as_at_base(deltas, ["app.py"]) == {"conftest.py": NONE}
