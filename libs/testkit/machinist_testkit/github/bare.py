"""A bare git repository on disk. No setting of the user or the machine reaches its commands."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from machinist_events.faults import FaultError
from machinist_testkit.github.records import Commit, Comparison

type Files = Mapping[str, str | bytes | None] | Path

GIT_TIMEOUT_S = 120
SETTINGS = """
[uploadpack]
allowAnySHA1InWant = true
allowFilter = true
[receive]
autogc = false
"""
PRE_RECEIVE = r"""#!/bin/sh
violates() {
  printf 'error: GH013: Repository rule violations found for %s.\n\n- %s\n' "$ref" "$1"
  exit 1
}
while read -r old new ref; do
  [ -n "$BROKEN_RULE" ] && violates "$BROKEN_RULE"
  case $new in *[!0]*) ;; *) continue ;; esac
  [ -z "$SIGNED_ONLY" ] || for commit in $(git rev-list "$new" --not --all); do
    git cat-file commit "$commit" | sed '/^$/q' | grep -q '^gpgsig' ||
      violates "Commits must have verified signatures."
  done
  [ -z "$NO_WORKFLOWS" ] ||
    for path in $(git log --format= --name-only "$new" --not --all -- .github/workflows); do
      echo "refusing to allow $NO_WORKFLOWS to create or update workflow \`$path\`" \
        "without \`workflows\` permission"
      exit 1
    done
done
exit 0
"""


class BareRepository:
    def __init__(self, path: Path, default_branch: str) -> None:
        self.path = path
        self._comparisons: dict[tuple[str, str], Comparison] = {}
        self.text("init", "--bare", "--template=", f"--initial-branch={default_branch}")
        with (path / "config").open("a") as config:
            config.write(SETTINGS)
        hook = path / "hooks" / "pre-receive"
        hook.parent.mkdir()
        hook.write_text(PRE_RECEIVE)
        hook.chmod(0o755)

    def run(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = frozendict()
    ) -> subprocess.CompletedProcess[bytes]:
        isolated = {
            "PATH": os.environ.get("PATH", os.defpath),
            "GIT_DIR": str(self.path),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        return subprocess.run(
            ["git", *arguments],
            input=stdin,
            env={**isolated, **env},
            cwd=self.path.parent,
            capture_output=True,
            timeout=GIT_TIMEOUT_S,
        )

    def output(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = frozendict()
    ) -> bytes:
        done = self.run(*arguments, stdin=stdin, env=env)
        if done.returncode:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise FaultError(
                f"`git {' '.join(arguments)}` failed in the GitHub stand-in: {said}",
                "Check the branch, commit or path that it was given.",
            )
        return done.stdout

    def text(
        self, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] = frozendict()
    ) -> str:
        return self.output(*arguments, stdin=stdin, env=env).decode(errors="replace").strip()

    def branches(self) -> dict[str, str]:
        listing = self.text(
            "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads"
        )
        return dict(line.split(" ") for line in listing.splitlines())

    def resolve(self, revision: str) -> str | None:
        done = self.run("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return None if done.returncode else done.stdout.decode().strip()

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.run("merge-base", "--is-ancestor", ancestor, descendant).returncode == 0

    def tree_with(self, files: Files, parent: str | None) -> str:
        """The parent's tree with `files` laid over it."""
        with TemporaryDirectory(dir=self.path) as scratch:
            folder = files.resolve() if isinstance(files, Path) else Path(scratch, "tree")
            env = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(folder)}
            if not isinstance(files, Path):
                _write(files, folder)
            if parent:
                self.text("read-tree", parent, env=env)
            if isinstance(files, Path):
                self.text("add", "--ignore-removal", ":/", env=env)
            else:
                self.text("add", "--ignore-removal", "--force", ":/", env=env)
                if gone := [name for name, content in files.items() if content is None]:
                    self.text("update-index", "--force-remove", "--", *gone, env=env)
            return self.text("write-tree", env=env)

    def commit(self, tree: str, parents: list[str], message: str, by: str) -> str:
        identity = ["-c", f"user.name={by}", "-c", f"user.email={by}@example.invalid"]
        lineage = [word for parent in parents for word in ("-p", parent)]
        return self.text(*identity, "commit-tree", tree, *lineage, stdin=message.encode())

    def commits(self, *revisions: str) -> list[Commit]:
        log = self.text("log", "-z", "--topo-order", "--format=%H%n%P%n%an%n%B", *revisions, "--")
        entries = (entry.split("\n", 3) for entry in log.split("\0") if entry)
        return [
            Commit(sha, tuple(parents.split()), author, message.strip())
            for sha, parents, author, message in entries
        ]

    def files(self, revision: str) -> dict[str, bytes]:
        listing = self.text("ls-tree", "-r", "-z", revision).split("\0")
        entries = (entry.split("\t", 1) for entry in listing if entry)
        blobs = {name: about.split()[2] for about, name in entries if " blob " in about}
        batch = self.output("cat-file", "--batch", stdin="\n".join(blobs.values()).encode())
        contents, position = {}, 0
        for name in blobs:
            start = batch.index(b"\n", position) + 1
            end = start + int(batch[position:start].split()[2])
            contents[name], position = batch[start:end], end + 1
        return contents

    def compare(self, base: str, head: str) -> Comparison:
        if (base, head) not in self._comparisons:
            changes = self.text("diff", "--numstat", f"{base}...{head}").splitlines()
            counts = [change.split("\t") for change in changes if not change.startswith("-")]
            self._comparisons[base, head] = Comparison(
                commits=int(self.text("rev-list", "--count", f"{base}..{head}")),
                changed_files=len(changes),
                additions=sum(int(count[0]) for count in counts),
                deletions=sum(int(count[1]) for count in counts),
                mergeable=self.is_ancestor(base, head)
                or self.run("merge-tree", "--write-tree", base, head).returncode == 0,
            )
        return self._comparisons[base, head]


def _write(files: Mapping[str, str | bytes | None], folder: Path) -> None:
    folder.mkdir()
    for name, content in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise FaultError(
                f"The path {name!r} is outside the repository.", "Give a path below its root."
            )
        if content is not None:
            data = content.encode() if isinstance(content, str) else content
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
