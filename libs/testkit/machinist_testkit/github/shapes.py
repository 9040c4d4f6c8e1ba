"""REST documents. Each has every field that GitHub's description requires, and none that it lacks.

Fields that nothing here models are filler of the right type.
"""

from typing import Any
from urllib.parse import quote

from msgspec.structs import asdict

from machinist_testkit.github.access import Caller
from machinist_testkit.github.issue import Issue
from machinist_testkit.github.pull import PullRequest
from machinist_testkit.github.records import CheckRun, Comment, Label, Review, Role, Status
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.wire import Json
from machinist_testkit.github.world import World

USER_LINKS = """avatar events followers following gists organizations received_events repos starred
    subscriptions"""
REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare
    contents contributors deployments downloads events forks git git_commits git_refs git_tags hooks
    issue_comment issue_events issues keys labels languages merges milestones notifications pulls
    releases ssh stargazers statuses subscribers subscription svn tags teams trees"""
PULL_LINKS = "comments commits diff patch review_comment review_comments statuses"
PULL_RELATIONS = "comments commits html issue review_comment review_comments self statuses"
PERMISSIONS: frozendict[str, Role] = frozendict(
    pull="read", triage="triage", push="write", maintain="maintain", admin="admin"
)
LEGACY_ROLES: frozendict[Role, Role] = frozendict({"maintain": "write", "triage": "read"})


def fill(names: str, value: Any) -> Json:
    return dict.fromkeys(names.split(), value)


def _without(name: str, document: Json) -> Json:
    return {key: value for key, value in document.items() if key != name}


def links(url: str, names: str) -> Json:
    return {"url": url} | {f"{name}_url": f"{url}/{name}" for name in names.split()}


def identity(prefix: str, number: int) -> Json:
    return {"id": number, "node_id": f"{prefix}_{number}"}


def api_url(repo: Repository) -> str:
    return f"{repo.world.url}/repos/{repo.full_name}"


def _association(repo: Repository, login: str) -> str:
    if login == repo.owner:
        return "OWNER"
    return "COLLABORATOR" if repo.is_collaborator(login) else "NONE"


def _authorship(repo: Repository, login: str) -> Json:
    return {"user": user(repo.world, login), "author_association": _association(repo, login)}


def user(world: World, login: str) -> Json:
    account = world.user(login)
    return {
        **identity("U", account.id),
        **links(f"{world.url}/users/{account.login}", USER_LINKS),
        "login": account.login,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "html_url": f"{world.url}/{account.login}",
        "gravatar_id": "",
        "site_admin": False,
    }


def profile(world: World, login: str) -> Json:
    return {
        **user(world, login),
        **fill("bio blog company email hireable location name", None),
        **fill("followers following public_gists public_repos", 0),
        **fill("created_at updated_at", "2020-01-01T00:00:00Z"),
    }


def permission(repo: Repository, login: str) -> Json:
    role = repo.role(login)
    return {
        "permission": LEGACY_ROLES.get(role, role),
        "role_name": role,
        "user": {**user(repo.world, login), "role_name": role},
    }


def repository(repo: Repository) -> Json:
    return {
        **identity("R", repo.id),
        **links(api_url(repo), REPOSITORY_LINKS),
        **fill("description homepage language license mirror_url", None),
        **fill("archived disabled fork has_discussions has_downloads", False),
        **fill("has_pages has_projects has_wiki", False),
        **fill("forks forks_count open_issues open_issues_count size", 0),
        **fill("stargazers_count watchers watchers_count", 0),
        **fill("created_at pushed_at updated_at", repo.created_at),
        "name": repo.name,
        "full_name": repo.full_name,
        "owner": user(repo.world, repo.owner),
        "private": repo.private,
        "has_issues": True,
        "html_url": repo.url,
        "clone_url": repo.clone_url,
        "default_branch": repo.default_branch,
    }


def seen_repository(repo: Repository, viewer: Caller) -> Json:
    """An installation has no role, so its `permissions` are all false whatever it may do."""
    if viewer.login is None:
        return repository(repo)
    held = {
        name: not viewer.installed and viewer.holds(repo, role)
        for name, role in PERMISSIONS.items()
    }
    return repository(repo) | {"permissions": held}


def full_repository(repo: Repository, viewer: Caller) -> Json:
    return seen_repository(repo, viewer) | fill("network_count subscribers_count", 0)


def label(repo: Repository, item: Label) -> Json:
    return {
        **asdict(item),
        **identity("LA", item.id),
        **fill("archived_at archived_by", None),
        "url": f"{api_url(repo)}/labels/{quote(item.name, safe='')}",
        "default": False,
    }


def labels(item: Issue) -> list[Json]:
    repo = item.repository
    return [label(repo, each) for each in repo.labels if each.name in item.labels]


def comment(on: Issue, item: Comment) -> Json:
    return {
        **identity("IC", item.id),
        **_authorship(on.repository, item.author),
        "body": item.body,
        "created_at": item.created_at,
        "updated_at": item.updated_at,
        "url": f"{api_url(on.repository)}/issues/comments/{item.id}",
        "issue_url": f"{api_url(on.repository)}/issues/{on.number}",
        "html_url": f"{on.url}#issuecomment-{item.id}",
    }


def _conversation(item: Issue) -> Json:
    return {
        **_authorship(item.repository, item.author),
        **fill("assignee milestone", None),
        "number": item.number,
        "title": item.title,
        "body": item.body,
        "state": item.state,
        "locked": False,
        "html_url": item.url,
        "created_at": item.created_at,
        "updated_at": item.updated_at,
        "closed_at": item.closed_at,
    }


def issue(item: Issue) -> Json:
    api = api_url(item.repository)
    document = {
        **identity("I", item.id),
        **_conversation(item),
        **links(f"{api}/issues/{item.number}", "comments events labels"),
        "labels": [_without("archived_at", each) for each in labels(item)],
        "repository_url": api,
        "comments": len(item.comments),
    }
    if isinstance(item, PullRequest):
        urls = links(f"{api}/pulls/{item.number}", "diff patch")
        document |= {"draft": item.draft, "pull_request": {**urls, "html_url": item.url}}
    return document


def _side(repo: Repository, owner: str, branch: str, sha: str) -> Json:
    account, holder = user(repo.world, owner), repository(repo)
    if owner != repo.owner:
        full_name = f"{owner}/{repo.name}"
        url = f"{repo.world.url}/{full_name}"
        holder |= identity("R", repo.id + account["id"]) | {"fork": True, "owner": account}
        holder |= {"full_name": full_name, "html_url": url, "clone_url": f"{url}.git"}
    label = f"{owner}:{branch}"
    return {"label": label, "ref": branch, "sha": sha, "user": account, "repo": holder}


def listed_pull(item: PullRequest) -> Json:
    repo = item.repository
    url = f"{api_url(repo)}/pulls/{item.number}"
    return {
        **_conversation(item),
        **links(url, PULL_LINKS),
        "id": item.id,
        "node_id": item.node_id,
        "_links": fill(PULL_RELATIONS, {"href": url}),
        "issue_url": f"{api_url(repo)}/issues/{item.number}",
        "head": _side(repo, item.head_owner, item.branch, item.head_sha),
        "base": _side(repo, repo.owner, item.base, item.base_sha),
        "labels": [each | {"description": each["description"] or ""} for each in labels(item)],
        "draft": item.draft,
        "auto_merge": None,
        "merge_commit_sha": item.merge_sha,
        "merged_at": item.closed_at if item.merged else None,
    }


def pull(item: PullRequest) -> Json:
    comparison = item.repository.git.compare(item.base_sha, item.head_sha)
    document = {
        **listed_pull(item),
        **asdict(comparison),
        "mergeable_state": "clean" if comparison.mergeable else "dirty",
        "merged": item.merged,
        "merged_by": user(item.world, item.merged_by) if item.merged_by else None,
        "maintainer_can_modify": False,
        "comments": len(item.comments),
        "review_comments": sum(len(thread.comments) for thread in item.threads),
    }
    return document if item.state == "open" else without_mergeability(document)


def without_mergeability(document: Json) -> Json:
    return document | {"mergeable": None, "mergeable_state": "unknown"}


def review(on: PullRequest, item: Review) -> Json:
    page = f"{on.url}#pullrequestreview-{item.id}"
    pull_url = f"{api_url(on.repository)}/pulls/{on.number}"
    return {
        **identity("PRR", item.id),
        **_authorship(on.repository, item.author),
        "state": item.state,
        "body": item.body,
        "commit_id": item.sha,
        "submitted_at": item.submitted_at,
        "html_url": page,
        "pull_request_url": pull_url,
        "_links": {"html": {"href": page}, "pull_request": {"href": pull_url}},
    }


def reference(repo: Repository, branch: str) -> Json:
    sha = repo.branches[branch]
    return {
        "ref": f"refs/heads/{branch}",
        "node_id": f"REF_{repo.id}_{branch}",
        "url": f"{api_url(repo)}/git/refs/heads/{branch}",
        "object": {"type": "commit", "sha": sha, "url": f"{api_url(repo)}/git/commits/{sha}"},
    }


def branch(repo: Repository, name: str) -> Json:
    sha, required = repo.branches[name], repo.protection_checks.get(name, [])
    url, page = f"{api_url(repo)}/branches/{name}", f"{repo.url}/tree/{name}"
    nobody = fill("author committer", None)
    tree = {"sha": repo.git.text("rev-parse", f"{sha}^{{tree}}"), "url": url}
    return {
        "name": name,
        "commit": {
            **nobody,
            **links(f"{api_url(repo)}/commits/{sha}", "comments html"),
            "sha": sha,
            "node_id": f"C_{sha}",
            "commit": {**nobody, "comment_count": 0, "message": "", "tree": tree, "url": url},
            "parents": [],
        },
        "_links": {"html": page, "self": url},
        "protected": bool(required),
        "protection_url": f"{url}/protection",
        "protection": {
            "enabled": bool(required),
            "required_status_checks": {
                "enforcement_level": "everyone" if required else "off",
                "contexts": required,
                "checks": [{"context": each, "app_id": None} for each in required],
            },
        },
    }


def checks_rule(names: list[str]) -> Json:
    return {
        "type": "required_status_checks",
        "parameters": {
            "required_status_checks": [{"context": name} for name in names],
            "strict_required_status_checks_policy": False,
        },
    }


def job_page(repo: Repository, item: CheckRun) -> str:
    if item.run and repo.actions.links_to_jobs:
        return f"{repo.url}/actions/runs/{item.run.id}/job/{item.job_id}"
    return f"{repo.url}/runs/{item.id}"


def check_run(repo: Repository, item: CheckRun) -> Json:
    url = f"{api_url(repo)}/check-runs/{item.id}"
    output = {"title": None, "summary": item.summary, "text": None, "annotations_count": 0}
    return {
        **identity("CR", item.id),
        **fill("app external_id", None),
        **fill("details_url html_url", job_page(repo, item)),
        "check_suite": {"id": item.run.suite_id if item.run else repo.id},
        "url": url,
        "name": item.name,
        "head_sha": item.sha,
        "status": item.status,
        "conclusion": item.conclusion,
        "started_at": item.created_at,
        "completed_at": item.created_at if item.status == "completed" else None,
        "output": {**output, "annotations_url": f"{url}/annotations"},
        "pull_requests": [],
    }


def _status(repo: Repository, item: Status) -> Json:
    return {
        **identity("SC", item.id),
        **fill("avatar_url target_url", None),
        **fill("created_at updated_at", item.created_at),
        "url": f"{api_url(repo)}/statuses/{item.sha}",
        "context": item.context,
        "state": item.state,
        "description": item.description,
    }


def combined_status(repo: Repository, sha: str, every: list[Status], page: list[Status]) -> Json:
    states = {each.state for each in every}
    if states & {"error", "failure"}:
        state = "failure"
    else:
        state = "success" if states == {"success"} else "pending"
    return {
        "state": state,
        "sha": sha,
        "total_count": len(every),
        "statuses": [_status(repo, each) for each in page],
        "repository": repository(repo),
        "commit_url": f"{api_url(repo)}/commits/{sha}",
        "url": f"{api_url(repo)}/commits/{sha}/status",
    }
