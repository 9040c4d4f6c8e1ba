"""A repository. Git is the only source of commits: after every push, all else follows it.

These methods are people acting on the website, and check no permission. Requests over HTTP do.
"""

import re
from pathlib import Path
from typing import get_args

from machinist_testkit.github.actions import Actions
from machinist_testkit.github.bare import BareRepository, Files
from machinist_testkit.github.issue import Issue
from machinist_testkit.github.pull import PullRequest, unacceptable
from machinist_testkit.github.records import (
    CheckRun,
    CheckStatus,
    Commit,
    Conclusion,
    Label,
    Role,
    Status,
    StatusState,
    WorkflowRun,
)
from machinist_testkit.github.wire import RefusalError, check_length, invalid
from machinist_testkit.github.world import MACHINE_USER, MAINTAINER, World

ROLES: tuple[Role, ...] = get_args(Role.__value__)
CLOSING_KEYWORD = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+"
    r"(?:([\w.-]+/[\w.-]+)?#|https?://[^/\s]+/([\w.-]+/[\w.-]+)/issues/)(\d{1,9})\b",
    re.IGNORECASE,
)


class Repository:
    def __init__(
        self, world: World, full_name: str, home: Path, default_branch: str, private: bool
    ) -> None:
        owner, self.name = full_name.split("/")
        self.world = world
        self.id = next(world.ids)
        self.owner = world.user(owner).login
        self.full_name = f"{self.owner}/{self.name}"
        self.url = f"{world.url}/{self.full_name}"
        self.clone_url = f"{self.url}.git"
        self.default_branch = default_branch
        self.private = private
        self.created_at = self.world.now()
        self.git = BareRepository(home / f"{self.id}.git", default_branch)
        self.branches: dict[str, str] = {}
        self.numbered: list[Issue] = []  # issues and pull requests share one sequence
        self.labels: list[Label] = []
        self.check_runs: list[CheckRun] = []
        self.statuses: list[Status] = []
        self.drafts_supported = True
        self.push_refusal: str | None = None  # the rule that every push over HTTP breaks
        self.requires_signed_commits = False  # any signature will do
        self.ruleset_checks: dict[str, list[str]] = {}  # the required names, by branch
        self.protection_checks: dict[str, list[str]] = {}  # the same, by classic protection
        self.actions = Actions(world)
        self._roles: dict[str, Role] = {MAINTAINER: "admin", MACHINE_USER: "write"}
        self.grant(owner, "admin")

    # People

    def grant(self, login: str, role: Role) -> None:
        with self.world.lock:
            self._roles[self.world.user(login).login.casefold()] = role

    def is_collaborator(self, login: str) -> bool:
        return self._roles.get(login.casefold(), "none") != "none"

    def role(self, login: str | None) -> Role:
        if login and self.is_collaborator(login):
            return self._roles[login.casefold()]
        return "none" if self.private else "read"

    def allows(self, login: str | None, needed: Role) -> bool:
        return ROLES.index(self.role(login)) >= ROLES.index(needed)

    # Branches

    def push(
        self,
        files: Files,
        *,
        branch: str | None = None,
        message: str = "Change files",
        by: str = MAINTAINER,
        onto: str | None = None,
    ) -> str:
        """Commits `files`, where None deletes one, and returns the commit's SHA.

        A new branch starts from the default one. With `onto`, the commit has that parent whatever
        the branch held, as in a force-push.
        """
        with self.world.lock:
            branch = branch or self.default_branch
            parent = onto or self.branches.get(branch) or self.branches.get(self.default_branch)
            sha = self._commit(files, parent, message, by)
            self.force_push(branch, sha)
            return sha

    def force_push(self, branch: str, revision: str) -> None:
        with self.world.lock:
            self.git.text("update-ref", f"refs/heads/{branch}", revision)
            self.follow_git()

    def delete_branch(self, branch: str) -> None:
        with self.world.lock:
            self.git.text("update-ref", "-d", f"refs/heads/{branch}", self.branches[branch])
            self.follow_git()

    def files(self, revision: str | None = None) -> dict[str, str]:
        """Every file as text. `git.files` gives the exact bytes."""
        files = self.git.files(revision or self.default_branch)
        return {name: content.decode(errors="replace") for name, content in files.items()}

    def commits(self, revision: str | None = None) -> list[Commit]:
        """Newest first. A range such as `main..topic` works too."""
        return self.git.commits(revision or self.default_branch)

    def follow_git(self) -> None:
        before = self.branches.get(self.default_branch)
        self.branches = self.git.branches()
        after = self.branches.get(self.default_branch)
        for pull in self.pull_requests:
            if pull.state == "open":
                pull.follow_branches()
        if before and after and before != after:
            for commit in self.commits(f"{before}..{after}"):
                for issue in self.issues_closed_by(commit.message):
                    issue.close()

    def _commit(self, files: Files, parent: str | None, message: str, by: str) -> str:
        tree = self.git.tree_with(files, parent)
        return self.git.commit(tree, [parent] if parent else [], message, by)

    # Issues and labels

    def open_issue(self, title: str, body: str | None = None, *, by: str = MAINTAINER) -> Issue:
        with self.world.lock:
            issue = Issue(self, title, body, by)
            self.numbered = [*self.numbered, issue]
            return issue

    def issue(self, number: int) -> Issue | None:
        return self.numbered[number - 1] if 1 <= number <= len(self.numbered) else None

    def issues_closed_by(self, text: str) -> list[Issue]:
        found = []
        for short, long, number in CLOSING_KEYWORD.findall(text):
            repository = self.world.repositories.get((short or long or self.full_name).casefold())
            issue = repository.issue(int(number)) if repository else None
            if issue and not isinstance(issue, PullRequest):
                found.append(issue)
        return found

    def label(self, name: str) -> Label | None:
        return next((each for each in self.labels if each.name.casefold() == name.casefold()), None)

    @staticmethod
    def check_label_name(name: str) -> None:
        if not name.strip():
            raise invalid("Label", "missing_field", field="name")
        check_length("Label", "name", name, 50)

    def create_label(
        self, name: str, color: str = "ededed", description: str | None = None
    ) -> Label:
        self.check_label_name(name)
        check_length("Label", "description", description, 100)
        if not re.fullmatch(r"[0-9a-fA-F]{6}", color):
            raise invalid("Label", "invalid", field="color")
        with self.world.lock:
            if self.label(name):
                raise invalid("Label", "already_exists", field="name")
            label = Label(next(self.world.ids), name, color, description)
            self.labels = [*self.labels, label]
            return label

    # Pull requests

    @property
    def pull_requests(self) -> list[PullRequest]:
        return [each for each in self.numbered if isinstance(each, PullRequest)]

    def open_pull_request(
        self,
        branch: str,
        title: str = "A change",
        body: str | None = None,
        *,
        base: str | None = None,
        draft: bool = False,
        by: str = MAINTAINER,
        fork_files: Files | None = None,
    ) -> PullRequest:
        """With `fork_files`, the branch is in the author's fork and holds one commit of them."""
        with self.world.lock:
            base = self.default_branch if base is None else base
            self.check_branch("base", base)
            if draft:
                self.check_drafts_supported()
            if fork_files is None:
                self._check_head(branch, base)
                fork_sha = None
            else:
                fork_sha = self._commit(fork_files, self.branches[base], title, by)
            pull = PullRequest(
                self, title, body, by, branch=branch, base=base, draft=draft, fork_sha=fork_sha
            )
            self.numbered = [*self.numbered, pull]
            return pull

    def check_branch(self, field: str, branch: str) -> None:
        if branch not in self.branches:
            raise invalid("PullRequest", "invalid", field=field)

    def check_drafts_supported(self) -> None:
        if not self.drafts_supported:
            raise RefusalError(422, "Draft pull requests are not supported in this repository.")

    def check_no_open_pull(self, owner: str, branch: str, base: str) -> None:
        for pull in self.pull_requests:
            if pull.state == "open" and pull.base == base and pull.has_head(owner, branch):
                raise unacceptable(f"A pull request already exists for {pull.head_label}.")

    def _check_head(self, branch: str, base: str) -> None:
        self.check_branch("head", branch)
        self.check_no_open_pull(self.owner, branch, base)
        tips = self.branches[branch], self.branches[base]
        if self.git.is_ancestor(*tips):
            raise unacceptable(f"No commits between {base} and {branch}")
        if self.git.run("merge-base", *tips).returncode:
            raise unacceptable(f"The {branch} branch has no history in common with {base}")

    # Checks. A later run or status of the same name on the same commit hides the earlier one.

    def add_check_run(
        self,
        sha: str,
        name: str,
        conclusion: Conclusion | None = None,
        *,
        status: CheckStatus | None = None,
        summary: str | None = None,
        run: WorkflowRun | None = None,
        log: str | None = None,
    ) -> None:
        """With `run`, it is a job of that workflow run. A `log` alone makes a run for it."""
        with self.world.lock:
            status = status or ("completed" if conclusion else "in_progress")
            if log is not None:
                run = run or self.actions.add_run(sha, conclusion, status=status)
            ids, at = self.world.ids, self.world.now()
            job_id = next(ids) if run else None
            made = CheckRun(next(ids), sha, name, status, conclusion, summary, at, run, job_id, log)
            self.check_runs = [*self.check_runs, made]

    def latest_check_runs(self, sha: str) -> list[CheckRun]:
        on_commit = (each for each in self.check_runs if each.sha == sha)
        return list({(each.run and each.run.id, each.name): each for each in on_commit}.values())

    def add_status(
        self, sha: str, context: str, state: StatusState, description: str | None = None
    ) -> None:
        with self.world.lock:
            status = Status(
                next(self.world.ids), sha, context, state, description, self.world.now()
            )
            self.statuses = [*self.statuses, status]
