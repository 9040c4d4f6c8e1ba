"""The REST endpoints of GitHub Actions. Runs and artifacts are listed newest first."""

from msgspec.structs import asdict

from machinist_testkit.github import shapes, storage
from machinist_testkit.github.call import Call
from machinist_testkit.github.records import Artifact, CheckRun, Workflow, WorkflowRun
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.routing import Routes
from machinist_testkit.github.wire import Json, RefusalError, Reply, not_found

ROUTES = Routes()
RUN_LINKS = "artifacts cancel check_suite jobs logs rerun workflow"
JOB_FIELDS_OF_CHECK_RUN = "completed_at conclusion head_sha html_url name node_id started_at status"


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


@ROUTES.add("GET", "/actions/workflows", needs="actions")
def list_workflows(call: Call) -> Json:
    found = call.repository.actions.workflows
    page = [_workflow(call.repository, each) for each in call.page(found)]
    return {"total_count": len(found), "workflows": page}


@ROUTES.add("GET", "/actions/runs", needs="actions")
def list_runs(call: Call) -> Json:
    repo, sha = call.repository, call.request.query.get("head_sha")
    found = [each for each in reversed(repo.actions.runs) if sha in (None, each.sha)]
    page = [_run(repo, each) for each in call.page(found)]
    return {"total_count": len(found), "workflow_runs": page}


@ROUTES.add("GET", "/actions/runs/{number}/jobs", needs="actions")
def list_jobs(call: Call, number: str) -> Json:
    repo = call.repository
    for run in repo.actions.runs:
        if run.id == int(number):
            latest = repo.latest_check_runs(run.sha)
            found = [each for each in latest if each.run and each.run.id == run.id]
            page = [_job(repo, run, each) for each in call.page(found)]
            return {"total_count": len(found), "jobs": page}
    raise not_found()


@ROUTES.add("GET", "/actions/jobs/{number}/logs", needs="actions")
def download_log(call: Call, number: str) -> Reply:
    call.caller.signed_in()
    for each in call.repository.check_runs:
        if each.job_id == int(number) and each.log is not None:
            return storage.redirect_to(call.world, each.log.encode(), "text/plain")
    raise not_found()


def _workflow(repo: Repository, item: Workflow) -> Json:
    return {
        **asdict(item),
        **shapes.identity("W", item.id),
        **shapes.links(f"{shapes.api_url(repo)}/actions/workflows/{item.id}", "badge html"),
        "updated_at": item.created_at,
    }


def _run(repo: Repository, item: WorkflowRun) -> Json:
    return {
        **shapes.identity("WFR", item.id),
        **shapes.links(f"{shapes.api_url(repo)}/actions/runs/{item.id}", RUN_LINKS),
        **shapes.fill("created_at updated_at", item.created_at),
        **shapes.fill("display_title name", item.workflow.name),
        **shapes.fill("head_branch head_commit", None),
        **shapes.fill("head_repository repository", shapes.repository(repo)),
        "html_url": f"{repo.url}/actions/runs/{item.id}",
        "check_suite_id": item.suite_id,
        "workflow_id": item.workflow.id,
        "path": item.workflow.path,
        "head_sha": item.sha,
        "event": item.event,
        "status": item.status,
        "conclusion": item.conclusion,
        "run_number": repo.actions.runs.index(item) + 1,
        "pull_requests": [],
    }


def _job(repo: Repository, run: WorkflowRun, item: CheckRun) -> Json:
    check_run, api = shapes.check_run(repo, item), shapes.api_url(repo)
    return {
        **{name: check_run[name] for name in JOB_FIELDS_OF_CHECK_RUN.split()},
        **shapes.fill("head_branch runner_group_id runner_group_name runner_id runner_name", None),
        "id": item.job_id,
        "url": f"{api}/actions/jobs/{item.job_id}",
        "run_id": run.id,
        "run_url": f"{api}/actions/runs/{run.id}",
        "check_run_url": check_run["url"],
        "workflow_name": run.workflow.name,
        "created_at": item.created_at,
        "labels": [],
    }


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
