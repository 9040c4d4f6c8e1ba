"""A first `.machinist.toml`. A test command comes from the repository, and is never invented."""

import json
import re
from copy import replace

from machinist_cli.onboarding import node, python
from machinist_cli.onboarding.project import Project, Proposal, can_fail
from machinist_sandbox.backend import GATEWAY_PORT

_RULE = re.compile(r"(?m)^([^\s#:=][^#:=\n]*)::?(?![:=])([^\n]*)((?:\n(?:\t.*|#.*|(?=\n)))*)")
# By manifest: the files that may hold tests, the words that mark one, and what to propose.
_CONVENTIONS = {
    "go.mod": (
        r"_test\.go$",
        r"(?m)^func (Test|Example|Fuzz)",
        Proposal(
            tool="Go",
            setup=("go mod download",),
            test=("go test ./...",),
            image="golang:1",
            env=frozendict(GOPATH=""),  # back under the home: the image's own folder is not kept
        ),
    ),
    "Cargo.toml": (
        r"\.rs$",
        r"#\[(\w+::)*(rs)?test\b",
        Proposal(
            tool="Cargo",
            setup=("cargo fetch",),
            test=("cargo test --workspace",),
            image="rust:1",
            env=frozendict(CARGO_HOME=""),  # as for Go
        ),
    ),
    "pom.xml": (
        r"(^|/)src/test/(.*/)?(Test\w*|\w*(Tests?|TestCase))\.\w+$",
        r"",
        Proposal(
            tool="Maven",
            setup=("mvn --batch-mode test-compile",),
            test=("mvn --batch-mode test -DskipTests=false",),
            image="maven:3",
            env=frozendict(  # Java takes no notice of `https_proxy`
                MAVEN_OPTS=f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={GATEWAY_PORT} "
                "-Daether.connector.http.useSystemProperties=true"
            ),
        ),
    ),
}


def propose(project: Project) -> list[Proposal]:
    """At least one, the best first. They do not add up, as an image holds one toolchain."""
    found = list(filter(None, (python.propose(project), node.propose(project))))
    found += [
        replace(proposal, has_tests=project.holds(files, words))
        for manifest, (files, words, proposal) in _CONVENTIONS.items()
        if manifest in project.files
    ]
    found.sort(key=lambda proposal: (not proposal.has_tests, not proposal.test))
    best, *others = found or [Proposal(tool="make")]
    if not best.has_tests and (command := _make(project)):
        if any(".venv" in line or "/uv " in line for line in best.setup):
            command = f". .venv/bin/activate && {command}"
        best = replace(best, test=(command,), has_tests=True)
    return [best, *others]


def as_toml(proposal: Proposal) -> str:
    lines = [
        "# Machinist reads this file from the default branch, never from a change.",
        f"setup = {_array(proposal.setup)}",
        f"test = {_array(proposal.test)}"
        if proposal.test
        else '# test = ["..."]  # required: commands that fail when the code is wrong',
    ]
    if proposal.image:
        lines.append(f"image = {quoted(proposal.image)}")
    lines += [f"env.{name} = {quoted(value)}" for name, value in proposal.env.items()]
    return "\n".join(lines) + "\n"


def quoted(text: str) -> str:
    """A string of JSON is one of TOML, and of YAML."""
    return json.dumps(text, ensure_ascii=False)


def _array(commands: tuple[str, ...]) -> str:
    if len(commands) < 2:
        return f"[{''.join(map(quoted, commands))}]"
    return "[\n" + "".join(f"  {quoted(command)},\n" for command in commands) + "]"


def _make(project: Project) -> str | None:
    text = next(filter(None, map(project.text, ("GNUmakefile", "makefile", "Makefile"))), "")
    needs: dict[str, list[str]] = {}
    working: set[str] = set()
    for targets, rest, recipe in _RULE.findall(text.replace("\\\n", " ")):
        prerequisites, _, inline = rest.partition("#")[0].partition(";")
        lines = [line.lstrip("\t @+") for line in (inline, *recipe.splitlines())]
        for target in targets.split():
            needs.setdefault(target, []).extend(prerequisites.split())
            if any(can_fail(line) for line in lines if not line.startswith(("-", "#"))):
                working.add(target)
    # A target with nothing of its own may gather others, but `test: build` tests nothing.
    parts = (name for name in needs.get("test", ()) if re.search("test|check|unit|spec", name))
    if working.isdisjoint(("test", *parts)):
        return None
    # Beside a folder named `test`, make would find the target up to date.
    is_shadowed = (project.root / "test").exists() and "test" not in needs.get(".PHONY", ())
    return "make --always-make test" if is_shadowed else "make test"
