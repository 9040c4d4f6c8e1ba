"""A repository's GitHub Actions, at `repository.actions`. Nothing runs: a test says what did."""

import io
import zipfile
from collections.abc import Mapping

from msgspec.structs import replace

from machinist_testkit.github.records import Artifact
from machinist_testkit.github.world import World


class Actions:
    def __init__(self, world: World) -> None:
        self.world = world
        self.may_create_pull_requests = True  # when off, Actions' own token gets GitHub's 403
        self.artifacts: list[Artifact] = []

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
