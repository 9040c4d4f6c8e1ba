import json
from dataclasses import dataclass

import pytest

from machinist_gate.suite import Suite
from machinist_git.objects import ABSENT, Delta, Entry

MAKEFILE = """\
RUNNER := tools/go
all: unit
serve:
\tpython3 server.py
test: unit
\t@$(MAKE) -s more

\t$(PYTHON) $(CURDIR)/last.py
unit:
\tsh $(RUNNER) \\
\t  --quick
more: ; ./more
"""
SCRIPTS = {
    "start": "node server.js",
    "pretest": "./more",
    "test": "npm run unit",
    "unit": "tsx u.ts",
}
BASE = {
    "Makefile": MAKEFILE,
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "tools/go": 'sh "$(dirname "$0")/check_more.sh"\n./app.sh || exit 1\nexec python3 deep.py\n',
    "tox.ini": "commands = python verify_all.py",
    "test_old.py": "",
}


@dataclass
class Trees:
    """Stands in for `Objects`. A commit is a mapping, and a file's text is its SHA."""

    async def listing(self, commit, deep):
        return {path: entry(text) for path, text in commit.items()}

    async def contents(self, shas, bytes_max=None):
        return [sha.encode() for sha in shas]

    async def deltas(self, old, new):
        paths = [path for path in old | new if old.get(path) != new.get(path)]
        return [Delta(path, entry(old.get(path)), entry(new.get(path))) for path in paths]


def entry(text):
    return Entry(ABSENT, "") if text is None else Entry("100644", text)


async def suite_of(command, base, change):
    return await Suite.read(Trees(), [command], base, base | change)


@pytest.mark.parametrize(
    ("command", "restored", "kept"),
    [
        ("pytest", "pkg/conftest.py tests/data/a.json .gitattributes", "src/latest.py contest.py"),
        ("go test ./...", "pkg/a_test.go web/app.spec.ts", "latest.sh checkout.sh cli/spec/a.py"),
        ("cd x && CI=1 ./go", "x/go", "x/app"),
        ("/usr/bin/python3 -B a/b.py | tee log", "a/b.py", "b.py"),
        ("python -m a.b >/dev/null 2>&1", "a/b.py a/b/__main__.py", "a/b/c.py"),
        ("for each in checks/*.sh; do sh $each; done", "checks/a.sh", "a.sh"),
        ("grep -q fixed app.txt && python -c 'import calc'", "", "app.txt calc.py"),
        ('python3 a.py | grep -q x && test "$(sh b.sh)" = x && ./c > out', "", "a.py b.sh c"),
        ("sh -n a.sh && node --check b.js", "", "a.sh b.js"),
        ("make test", "Makefile tools/go more last.py", "server.py"),
        ("make", "tools/go tools/check_more.sh deep.py", "app.sh more"),
        ("npm test", "more u.ts", "server.js tools/go"),
        ("tox", "verify_all.py", "more"),
    ],
)
async def test_which_edits_are_undone_for_the_old_tests(command, restored, kept):
    paths = f"{restored} {kept}".split()
    suite = await suite_of(command, dict.fromkeys(paths, "") | BASE, dict.fromkeys(paths, "new"))
    assert sorted(suite.as_at_base()) == sorted(restored.split())


async def test_a_test_is_known_in_a_folder_of_any_name():
    paths = ["two\nlines/tests/a.json", "caf\udce9/test_a.py", '-"a b"/Makefile']
    suite = await suite_of("pytest", dict.fromkeys(paths, ""), dict.fromkeys(paths, "new"))
    assert list(suite.as_at_base()) == paths


async def test_a_new_test_alone_touches_no_old_one():
    suite = await suite_of("pytest", BASE, {"tests/test_new.py": "new", "app.py": "new"})
    assert suite.as_at_base() == {}
    assert suite.as_at_head() == {"tests/test_new.py": entry("new")}


@pytest.mark.parametrize("path", ["conftest.py", "tests/__init__.py", "GNUmakefile", "pytest.ini"])
async def test_a_new_file_that_steers_the_runner_goes_with_the_tests_that_may_need_it(path):
    change = {path: "new", "test_new.py": "new"}
    suite = await suite_of("pytest", BASE, change)
    assert suite.as_at_base() == dict.fromkeys(change, entry(None))
    assert suite.as_at_head() == dict.fromkeys(change, entry("new"))


async def test_the_first_tests_and_a_file_that_the_command_asks_for_stay():
    change = dict.fromkeys(["conftest.py", "test_new.py", "run_tests.sh", "new/package.json"], "{}")
    suite = await suite_of("sh run_tests.sh", {"app.py": "", "tests/.gitkeep": ""}, change)
    assert suite.as_at_base() == {}


@pytest.mark.parametrize(
    ("path", "old", "described", "steered"),
    [
        ("package.json", "{}", '{"dependencies": {"a": "1"}}', '{"scripts": {"test": "true"}}'),
        ("pyproject.toml", "", "project.dependencies = ['a']", "tool.pytest.addopts = ['--co']"),
        ("a/Cargo.toml", "", "dependencies.a = '1'", "package.autotests = false"),
        ("pom.xml", "<a></a>", "<a><dependency><b/></dependency></a>", "<a><skipTests/></a>"),
        ("build.gradle", "", "testImplementation 'a:b:1'", "test.enabled = false"),
        ("package.json", "{}", "\ufeff{\r\n}", "[not JSON"),
    ],
)
async def test_a_manifest_is_put_back_only_if_it_steers_the_tests_anew(
    path, old, described, steered
):
    assert (await suite_of("true", {path: old}, {path: described})).as_at_base() == {}
    assert list((await suite_of("true", {path: old}, {path: steered})).as_at_base()) == [path]


async def test_setup_may_build_code_and_new_tests_but_not_touch_the_old_ones():
    suite = await suite_of("pytest", BASE | {"app.py": ""}, {})
    altered = ["app.py", "conftest.py", "new.test.js", "test_old.py"]
    assert suite.tampered(altered) == ["conftest.py", "test_old.py"]
