"""A repository's GitHub Actions, at `repository.actions`. Nothing runs: a test says what did.

run = shop.actions.add_run(sha)
shop.add_check_run(sha, "test", "failure", run=run, log="1 failed")
shop.actions.finish_run(run, "failure")
"""

import io
import zipfile
from collections.abc import Mapping

from msgspec.structs import replace

from machinist_testkit.github.records import (
    Artifact,
    CheckStatus,
    RunConclusion,
    Workflow,
    WorkflowRun,
)
from machinist_testkit.github.world import World


class Actions:
    def __init__(self, world: World) -> None:
        self.world = world
        self.may_create_pull_requests = True  # when off, Actions' own token gets GitHub's 403
        self.artifacts: list[Artifact] = []
        self.workflows: list[Workflow] = []
        self.runs: list[WorkflowRun] = []
        self.links_to_jobs = True  # when off, a check run's links do not give its job's id away

    def add_workflow(self, name: str = "CI", *, active: bool = True) -> Workflow:
        """Lists `.github/workflows/<name in lower case>.yml`, whether or not git has that file."""
        with self.world.lock:
            made = Workflow(
                next(self.world.ids),
                name,
                f".github/workflows/{name.lower()}.yml",
                "active" if active else "disabled_manually",
                self.world.now(),
            )
            self.workflows = [*self.workflows, made]
            return made

    def add_run(
        self,
        sha: str,
        conclusion: RunConclusion | None = None,
        *,
        status: CheckStatus | None = None,
        workflow: str = "CI",
        event: str = "pull_request",
    ) -> WorkflowRun:
        """Under way, unless it has a conclusion. A workflow of a new name is added."""
        with self.world.lock:
            known = next((each for each in self.workflows if each.name == workflow), None)
            made = WorkflowRun(
                id=next(self.world.ids),
                suite_id=next(self.world.ids),
                workflow=known or self.add_workflow(workflow),
                sha=sha,
                event=event,
                status=status or ("completed" if conclusion else "in_progress"),
                conclusion=conclusion,
                created_at=self.world.now(),
            )
            self.runs = [*self.runs, made]
            return made

    def finish_run(self, run: WorkflowRun, conclusion: RunConclusion) -> None:
        with self.world.lock:
            finished = replace(run, status="completed", conclusion=conclusion)
            self.runs = [finished if old.id == run.id else old for old in self.runs]

    def add_artifact(
        self,
        name: str,
        files: Mapping[str, str | bytes],
        *,
        run_id: int = 1,
        branch: str = "main",
        from_fork: bool = False,
    ) -> Artifact:
        """Zips `files`, as an upload by the workflow run `run_id` on `branch`."""
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for path, content in files.items():
                zipped.writestr(path, content)
        with self.world.lock:
            origin = run_id, branch, from_fork
            made = Artifact(
                next(self.world.ids), name, archive.getvalue(), *origin, self.world.now()
            )
            self.artifacts = [*self.artifacts, made]
            return made

    def expire_artifact(self, artifact: Artifact) -> None:
        """It is still listed, as expired, and its download answers 410."""
        with self.world.lock:
            self.artifacts = [
                replace(old, expired=True) if old.id == artifact.id else old
                for old in self.artifacts
            ]
