"""Python: uv, Poetry or pip fills `.venv`, and the tests run from there."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from machinist_cli.onboarding.project import Project, Proposal

_VENV = "python3 -m venv .venv"
_TOOLS = "~/.cache/installer"  # apart from `.venv`, from which the tool would remove itself
_TEST_FILE = r"(^|/)(test[^/]*|[^/]*_test)\.py$"
_PYTEST_FILE = r"(^|/)(test_[^/]*|[^/]*_test)\.py$"
_CASE = r"(?m)^[ \t]*(async )?def test"
_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPERS = ("dev", "develop", "development")


class _Poetry(Struct, frozen=True):
    group: dict[str, Any] = {}
    extras: dict[str, Any] = {}


class _Tools(Struct, frozen=True):
    uv: dict[str, Any] | None = None
    poetry: _Poetry | None = None


class _Package(Struct, frozen=True, rename="kebab"):
    optional_dependencies: dict[str, Any] = {}


class _Manifest(Struct, frozen=True, rename="kebab"):
    project: _Package | None = None
    build_system: dict[str, Any] | None = None
    dependency_groups: dict[str, Any] = {}
    tool: _Tools = _Tools()


def propose(project: Project) -> Proposal | None:
    has_tests = project.holds(_TEST_FILE, _CASE)
    if not (has_tests or project.files & {"pyproject.toml", "setup.py", "requirements.txt"}):
        return None
    test = _test(project, has_tests)
    manifest = project.parsed("pyproject.toml", msgspec.toml.decode, _Manifest, "")
    runner = ["pytest"] if any("pytest" in command for command in test) else []
    is_package = manifest.build_system is not None or bool(project.matching(r"^(setup\.py$|src/)"))
    if "poetry.lock" in project.files or (manifest.tool.poetry and "uv.lock" not in project.files):
        tool, setup = "Poetry", _with_poetry(project, manifest, runner)
    # pip finds a project's dependencies by building it, which an application may not bear.
    elif "uv.lock" in project.files or (manifest.project and not is_package):
        tool, setup = "uv", _with_uv(project, manifest, runner)
    else:
        tool, setup = "pip", _with_pip(project, manifest, runner)
    return Proposal(tool=tool, setup=setup, test=test, has_tests=has_tests)


def _test(project: Project, has_tests: bool) -> tuple[str, ...]:
    names_pytest = project.holds(r"^[^/]*\.(toml|txt|cfg|ini)$|^requirements/", "pytest")
    if "manage.py" in project.files and not names_pytest:
        return (".venv/bin/python manage.py test",)
    if has_tests and not project.holds(_PYTEST_FILE, _CASE):  # pytest would miss a `tests.py`
        return (".venv/bin/python -m pytest -q -o 'python_files=test*.py'",)
    is_meant = names_pytest or project.matching(_PYTEST_FILE)
    return (".venv/bin/python -m pytest -q",) if is_meant else ()


def _with_pip(project: Project, manifest: _Manifest, runner: list[str]) -> tuple[str, ...]:
    words = _each("-r", _requirements(project)) + _each(
        "--group", _pick(manifest.dependency_groups)
    )
    if manifest.project or manifest.build_system or "setup.py" in project.files:
        extras = ",".join(_extras(project, manifest))
        words = ["-e", f".[{extras}]" if extras else ".", *words]
    words += runner
    return (_VENV, f".venv/bin/pip install {shlex.join(words)}") if words else (_VENV,)


def _with_uv(project: Project, manifest: _Manifest, runner: list[str]) -> tuple[str, ...]:
    is_locked = "uv.lock" in project.files
    words = ["sync", "--all-packages", *(["--frozen"] if is_locked else [])]
    words += _each("--extra", _extras(project, manifest))
    words += _each("--group", _pick(manifest.dependency_groups))
    more = runner if is_locked else _each("-r", _requirements(project)) + runner
    return (
        _tool("uv"),
        f"{_TOOLS}/bin/uv {shlex.join(words)}",
        *([f"{_TOOLS}/bin/uv pip install {shlex.join(more)}"] if more else []),
    )


def _with_poetry(project: Project, manifest: _Manifest, runner: list[str]) -> tuple[str, ...]:
    poetry = manifest.tool.poetry or _Poetry()
    words = _each("--extras", _extras(project, manifest) or _pick(poetry.extras))
    words += _each("--with", _pick(poetry.group | manifest.dependency_groups))
    return (
        _tool("poetry"),
        f"{_VENV} && . .venv/bin/activate && {_TOOLS}/bin/poetry {shlex.join(['install', *words])}",
        *(f".venv/bin/pip install {name}" for name in runner),
    )


def _tool(name: str) -> str:
    return f"python3 -m venv {_TOOLS} && {_TOOLS}/bin/pip install {name}"


def _extras(project: Project, manifest: _Manifest) -> list[str]:
    if manifest.project:
        return _pick(manifest.project.optional_dependencies)
    declared = (project.text("setup.cfg") + project.text("setup.py")).partition("extras_require")[2]
    return _pick(re.findall(r"""(?m)(?:^|["'])(\w+)(?:["']\s*:|\s*=)""", declared))


def _requirements(project: Project) -> list[str]:
    """The main file, and those for the tests or else for developers."""
    by_purpose: dict[str, list[str]] = {}
    for name in project.matching(r"^(requirements/|tests?/)?[^/]+\.txt$"):
        words = re.split(r"[-_./]", name.removesuffix(".txt").lower())
        if "requirements" in words:
            purpose = "-".join(word for word in words if word not in ("requirements", "base"))
            by_purpose.setdefault(purpose, []).append(name)
    return [name for purpose in ("", *_pick(by_purpose)) for name in by_purpose.get(purpose, ())]


def _pick(names: Iterable[str]) -> list[str]:
    """Tools for developers are slow to install, so they are left out where tests have their own."""
    offered = list(dict.fromkeys(names))
    for_tests = [name for name in offered if name.lower() in _FOR_TESTS]
    return for_tests or [name for name in offered if name.lower() in _FOR_DEVELOPERS]


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]
