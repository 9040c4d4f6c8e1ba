"""What `init` makes of a repository's files."""

import json

import pytest

from machinist_cli.onboarding.project import Project
from machinist_cli.onboarding.proposal import as_toml, propose
from machinist_config import repository
from machinist_events.faults import FaultError

PYTEST = ".venv/bin/python -m pytest -q"
PYTHON_TEST = {"tests/test_a.py": "def test_a(): ...\n"}
NODE_TEST = {"test/a.js": ""}
BUILT = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "a"\n'


def package(test="node --test", **fields):
    return {"package.json": json.dumps({"scripts": {"test": test}} | fields)}


@pytest.fixture(params=["clean", "with CRLF and a byte-order mark"])
def proposed(request, tmp_path):
    def read(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            written = text if request.param == "clean" else "\ufeff" + text.replace("\n", "\r\n")
            (tmp_path / name).write_text(written)
        best, *_ = propose(Project(tmp_path, frozenset(files)))
        return repository.read(as_toml(best).encode(), repository.FILE)

    return read


@pytest.mark.parametrize(
    ("files", "install"),
    [
        ({}, "pip install pytest"),
        ({"pyproject.toml": "[tool.ruff]\n"}, "pip install pytest"),
        (
            {"pyproject.toml": BUILT + "optional-dependencies = {test = [], dev = [], docs = []}"},
            "pip install -e '.[test]' pytest",
        ),
        (
            {"pyproject.toml": BUILT + "[dependency-groups]\ndev = []\n"},
            "pip install -e . --group dev pytest",
        ),
        ({"setup.py": 'setup(extras_require={"tests": ["a"]})'}, "-e '.[tests]' pytest"),
        (
            dict.fromkeys(
                ["requirements.txt", "requirements-dev.txt", "requirements-docs.txt"], ""
            ),
            "pip install -r requirements.txt -r requirements-dev.txt pytest",
        ),
        (
            dict.fromkeys(["requirements/base.txt", "requirements/test.txt"], ""),
            "pip install -r requirements/base.txt -r requirements/test.txt pytest",
        ),
        (
            {"pyproject.toml": BUILT + "[dependency-groups]\ntest = []\n", "uv.lock": ""},
            "uv sync --all-packages --frozen --group test",
        ),
        ({"pyproject.toml": '[project]\nname = "a"\n'}, "uv sync --all-packages\n"),
        ({"pyproject.toml": "[tool.poetry.group.test]\n"}, "poetry install --with test"),
    ],
)
def test_a_python_project_is_installed_by_its_own_tool(proposed, files, install):
    settings = proposed(files | PYTHON_TEST)
    assert install in "\n".join(settings.setup)
    assert (settings.test, settings.image) == ((PYTEST,), None)


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        (package() | NODE_TEST | {"package-lock.json": ""}, "npm ci", "npm test"),
        (package() | {"a.spec.ts": ""}, "npm install --no-package-lock", "npm test"),
        (
            package(packageManager="pnpm@10.1.0+sha512.ab") | NODE_TEST,
            "npx --yes pnpm@10.1.0 install",
            "npx --yes pnpm@10.1.0 test",
        ),
        (
            package() | NODE_TEST | {"yarn.lock": ""},
            "npx --yes yarn@1 install --frozen-lockfile",
            "npx --yes yarn@1 test",
        ),
        (
            package(packageManager="yarn@4.9.1") | NODE_TEST,
            "npx --yes --package @yarnpkg/cli-dist@4.9.1 yarn install",
            "npx --yes --package @yarnpkg/cli-dist@4.9.1 yarn test",
        ),
        (
            {
                "package.json": '{"workspaces": ["*"]}',
                "a b/package.json": package()["package.json"],
                "a b/test.js": "",
                "untested/package.json": package()["package.json"],
            },
            "npm install --no-package-lock",
            "cd './a b/' && npm test",
        ),
        ({"go.mod": "", "a_test.go": "func TestA() {}"}, "go mod download", "go test ./..."),
        ({"Cargo.toml": "", "src/lib.rs": "#[test]"}, "cargo fetch", "cargo test --workspace"),
        (
            {"pom.xml": "", "src/test/java/ATest.java": ""},
            "mvn --batch-mode test-compile",
            "mvn --batch-mode test -DskipTests=false",
        ),
    ],
)
def test_other_toolchains_get_their_own_commands(proposed, files, setup, test):
    settings = proposed(files)
    assert (settings.setup, settings.test) == ((setup,), (test,))


@pytest.mark.parametrize(
    ("files", "test"),
    [
        ({"Makefile": "CC := cc\n\ntest: all\n\t@echo Testing\n\n\t./check\n"}, "make test"),
        ({"Makefile": "test:\n\t./check\n", "go.mod": ""}, "make test"),
        ({"Makefile": "test: unit\nunit: ; ./check\n"}, "make test"),
        ({"Makefile": "test:\n\t./check\n", "test/a.c": ""}, "make --always-make test"),
        ({"Makefile": ".PHONY: test\ntest:\n\t./check\n", "test/a.c": ""}, "make test"),
        (
            {"Makefile": "test:\n\tbehave\n", "requirements.txt": ""},
            ". .venv/bin/activate && make test",
        ),
        (
            {"manage.py": "", "shop/tests.py": "  def test_a(self): ..."},
            ".venv/bin/python manage.py test",
        ),
        ({"tests.py": "def test_a(): ..."}, f"{PYTEST} -o 'python_files=test*.py'"),
    ],
)
def test_tests_are_found_where_they_are(proposed, files, test):
    assert proposed(files).test == (test,)


@pytest.mark.parametrize(
    "files",
    [
        {"README.md": ""},
        {"pyproject.toml": BUILT},
        package('echo "Error: no test specified" && exit 1') | NODE_TEST,
        package('echo "none; yet"') | NODE_TEST,
        package("exit 0") | NODE_TEST,
        package("jest || true") | NODE_TEST,
        {"Makefile": ".PHONY: test\ntest:\n\nbuild:\n\tcc a.c\n"},
        {"Makefile": "test: build\n\t@echo done\nbuild:\n\tcc a.c\n"},
        {"Makefile": "test:\n\t-./check\n"},
        {"Makefile": "test := yes\nlatest:\n\t./fetch\n"},
    ],
)
def test_no_command_is_invented_and_none_proposed_that_cannot_fail(proposed, files):
    assert proposed(files).test is None


@pytest.mark.parametrize(
    ("files", "test"),
    [
        ({"pyproject.toml": BUILT, "tests/test_empty.py": ""}, PYTEST),
        ({"pyproject.toml": BUILT + "[tool.pytest]\n"}, PYTEST),
        (package("node check.js") | {"check.js": ""}, "npm test"),
        ({"go.mod": "", "main.go": ""}, "go test ./..."),
        ({"Cargo.toml": "", "src/main.rs": "fn main() {}"}, "cargo test --workspace"),
        ({"pom.xml": "", "src/main/java/A.java": ""}, "mvn --batch-mode test -DskipTests=false"),
    ],
)
def test_a_repositorys_own_command_is_proposed_even_if_no_test_is_seen(
    proposed, tmp_path, files, test
):
    assert proposed(files).test == (test,)
    assert not propose(Project(tmp_path, frozenset(files)))[0].has_tests


def test_the_toolchain_that_has_tests_decides_the_image(proposed):
    settings = proposed({"requirements.txt": "mkdocs"} | package() | NODE_TEST)
    assert (settings.test, settings.image) == (("npm test",), "node:26")
    settings = proposed(package() | {"go.mod": "", "a_test.go": "func TestA() {}"})
    assert (settings.test, settings.image) == (("go test ./...",), "golang:1")


@pytest.mark.parametrize(
    ("name", "text"),
    [("package.json", "{"), ("package.json", "[]"), ("pyproject.toml", "project = 1")],
)
def test_a_manifest_that_cannot_be_read_is_named(proposed, name, text):
    with pytest.raises(FaultError, match=f"{name} cannot be read"):
        proposed({name: text})


def test_requirements_that_powershell_wrote_are_read(tmp_path):
    (tmp_path / "requirements.txt").write_bytes("django\r\npytest\r\n".encode("utf-16"))
    best, *_ = propose(Project(tmp_path, frozenset({"requirements.txt", "manage.py"})))
    assert best.test == (PYTEST,)
