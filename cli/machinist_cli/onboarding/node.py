"""Node.js: npm, pnpm or Yarn. Node's image has only npm, so the others come through npx."""

import re
import shlex
from pathlib import PurePosixPath

import msgspec
from msgspec import Struct

from machinist_cli.onboarding.project import Project, Proposal, can_fail
from machinist_sandbox.backend import GATEWAY_PORT

_TEST_FILE = r"(?i)(^|[/._-])(tests?|specs?)([/._-].*)?\.([cm]?[jt]sx?|coffee)$"


class _Manifest(Struct, frozen=True, rename="camel"):
    scripts: dict[str, object] = {}
    package_manager: str = ""
    workspaces: object = None


def propose(project: Project) -> Proposal | None:
    if "package.json" not in project.files:
        return None
    root = _read(project, "package.json")
    tool, program, install = _manager(project, root)
    folders = [""] if _has_script(project, "") else []
    if not folders and (root.workspaces or "pnpm-workspace.yaml" in project.files):
        members = (
            f"{PurePosixPath(name).parent}/" for name in project.matching(r"/package\.json$")
        )
        folders = [it for it in members if _has_script(project, it) and _has_tests(project, it)]
    env = frozendict(CI="true")  # or some runners would wait for changes
    if "@yarnpkg" in program:  # it takes no notice of `https_proxy`
        env |= {"YARN_HTTPS_PROXY": f"http://127.0.0.1:{GATEWAY_PORT}"}
    return Proposal(
        tool=tool,
        setup=(f"{program} {install}",),
        test=tuple(
            f"cd {shlex.quote(f'./{folder}')} && {program} test" if folder else f"{program} test"
            for folder in folders
        ),
        has_tests=any(_has_tests(project, folder) for folder in folders),
        image="node:26",
        env=env,
    )


def _manager(project: Project, root: _Manifest) -> tuple[str, str, str]:
    """Its name, how to call it, and how it installs."""
    pinned = re.match(r"(npm|pnpm|yarn)@(\d+\.\d+\.\d+)", root.package_manager)
    locks = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
    by_lock = next((tool for lock, tool in locks.items() if lock in project.files), "npm")
    name, version = pinned.groups() if pinned else (by_lock, "")
    if name == "pnpm":
        return "pnpm", f"npx --yes pnpm@{version or 'latest'}", "install"
    if name == "yarn":
        is_classic = version[:2] == "1." if version else ".yarnrc.yml" not in project.files
        if is_classic:
            return "Yarn", f"npx --yes yarn@{version or 1}", "install --frozen-lockfile"
        return "Yarn", f"npx --yes --package @yarnpkg/cli-dist@{version or 4} yarn", "install"
    is_locked = project.files & {"package-lock.json", "npm-shrinkwrap.json"}
    return "npm", "npm", "ci" if is_locked else "install --no-package-lock"


def _has_script(project: Project, folder: str) -> bool:
    script = _read(project, f"{folder}package.json").scripts.get("test")
    return isinstance(script, str) and can_fail(script)


def _has_tests(project: Project, folder: str) -> bool:
    files = (name.removeprefix(folder) for name in project.files if name.startswith(folder))
    return any(re.search(_TEST_FILE, name) for name in files)


def _read(project: Project, name: str) -> _Manifest:
    return project.parsed(name, msgspec.json.decode, _Manifest, "{}")
