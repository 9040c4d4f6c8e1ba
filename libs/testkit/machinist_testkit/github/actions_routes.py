"""The REST endpoints of GitHub Actions. Lists come newest first."""

from machinist_testkit.github import shapes, storage
from machinist_testkit.github.call import Call
from machinist_testkit.github.records import Artifact
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.routing import Routes
from machinist_testkit.github.wire import Json, RefusalError, Reply, not_found

ROUTES = Routes()


@ROUTES.add("GET", "/actions/artifacts", needs="actions")
def list_artifacts(call: Call) -> Json:
    repo, name = call.repository, call.request.query.get("name")
    found = [each for each in reversed(repo.actions.artifacts) if name in (None, each.name)]
    page = [_artifact(repo, each) for each in call.page(found)]
    return {"total_count": len(found), "artifacts": page}


@ROUTES.add("GET", "/actions/artifacts/{number}/zip", needs="actions")
def download_artifact(call: Call, number: str) -> Reply:
    call.caller.signed_in()
    for artifact in call.repository.actions.artifacts:
        if artifact.id == int(number):
            if artifact.expired:
                raise RefusalError(410, "Artifact has expired")
            return storage.redirect_to(call.world, artifact.archive, "application/zip")
    raise not_found()


def _artifact(repo: Repository, item: Artifact) -> Json:
    url = f"{shapes.api_url(repo)}/actions/artifacts/{item.id}"
    return {
        **shapes.identity("AR", item.id),
        **shapes.fill("created_at updated_at", item.created_at),
        "name": item.name,
        "size_in_bytes": len(item.archive),
        "url": url,
        "archive_download_url": f"{url}/zip",
        "expired": item.expired,
        "expires_at": None,
        "workflow_run": {
            "id": item.run_id,
            "repository_id": repo.id,
            "head_repository_id": repo.id + item.from_fork,
            "head_branch": item.branch,
        },
    }
