"""The REST endpoints below a repository. A refused request changes nothing."""

from typing import Literal

from msgspec import Struct

from machinist_testkit.github import shapes
from machinist_testkit.github.call import Call
from machinist_testkit.github.issue import Issue
from machinist_testkit.github.pull import PullRequest
from machinist_testkit.github.routing import Routes
from machinist_testkit.github.wire import Json, RefusalError, check_length, invalid, not_found
from machinist_testkit.github.world import ACTIONS_BOT, BODY_CHARACTERS_MAX

ROUTES = Routes()


class NewIssue(Struct):
    title: str
    body: str | None = None
    labels: list[str] = []


class CommentText(Struct):
    body: str


class LabelNames(Struct):
    labels: list[str]


class NewLabel(Struct):
    name: str
    color: str = "ededed"
    description: str | None = None


class NewPull(Struct):
    title: str
    head: str
    base: str
    body: str | None = None
    draft: bool = False


class PullChanges(Struct):
    title: str | None = None
    body: str | None = None
    state: Literal["open", "closed"] | None = None


@ROUTES.add("GET", "")
def get_repository(call: Call) -> Json:
    return shapes.full_repository(call.repository, call.caller)


@ROUTES.add("GET", "/collaborators/{name}/permission")
def get_permission(call: Call, login: str) -> Json:
    call.require("write")
    if login.casefold() not in call.repository.world.users:
        raise RefusalError(404, f"{login} is not a user")
    return shapes.permission(call.repository, login)


@ROUTES.add("GET", "/issues", needs="issues")
def list_issues(call: Call) -> list[Json]:
    query = call.request.query
    labels = {name.strip().casefold() for name in query.get("labels", "").split(",")} - {""}

    def is_wanted(issue: Issue) -> bool:
        return (
            not (issue.deleted or issue.moved_to)
            and query.get("state", "open") in (issue.state, "all")
            and labels <= {name.casefold() for name in issue.labels}
            and issue.updated_at >= query.get("since", "")
        )

    found = list(filter(is_wanted, call.repository.numbered))
    if query.get("sort") == "updated":
        found.sort(key=lambda issue: issue.updated_at)
    if query.get("direction") != "asc":
        found.reverse()
    return [shapes.issue(each) for each in call.page(found)]


@ROUTES.add("POST", "/issues", 201, needs="issues")
def create_issue(call: Call) -> Json:
    login, new = call.require("read"), call.request.parse(NewIssue)
    _check_text("Issue", new.title, new.body)
    labels = new.labels if call.caller.holds(call.repository, "write") else []
    for name in labels:
        call.repository.check_label_name(name)
    issue = call.repository.open_issue(new.title, new.body, by=login)
    for name in labels:
        issue.add_label(name, by=login)
    return shapes.issue(issue)


@ROUTES.add("GET", "/issues/{number}")
def get_issue(call: Call, number: str) -> Json:
    return shapes.issue(call.issue(number))


@ROUTES.add("GET", "/issues/{number}/comments")
def list_comments(call: Call, number: str) -> list[Json]:
    issue, since = call.issue(number), call.request.query.get("since", "")
    comments = [each for each in issue.comments if each.updated_at >= since]
    return [shapes.comment(issue, each) for each in call.page(comments)]


@ROUTES.add("POST", "/issues/{number}/comments", 201)
def create_comment(call: Call, number: str) -> Json:
    issue, login = call.issue(number), call.require("read")
    return shapes.comment(issue, issue.comment(call.request.parse(CommentText).body, by=login))


@ROUTES.add("PATCH", "/issues/comments/{number}")
def edit_comment(call: Call, comment_id: str) -> Json:
    for issue in call.repository.numbered:
        for comment in issue.comments:
            if comment.id == int(comment_id) and not issue.deleted:
                call.permit(issue.permission)
                call.require("write", unless_author=comment.author)
                body = call.request.parse(CommentText).body
                return shapes.comment(issue, issue.edit_comment(comment, body))
    raise not_found()


@ROUTES.add("GET", "/issues/{number}/labels")
def list_issue_labels(call: Call, number: str) -> list[Json]:
    return call.page(shapes.labels(call.issue(number)))


@ROUTES.add("POST", "/issues/{number}/labels")
def add_labels(call: Call, number: str) -> list[Json]:
    issue, login = call.issue(number), call.require("triage")
    names = call.request.parse(LabelNames).labels
    for name in names:
        call.repository.check_label_name(name)
    for name in names:
        issue.add_label(name, by=login)
    return shapes.labels(issue)


@ROUTES.add("DELETE", "/issues/{number}/labels/{name}")
def remove_label(call: Call, number: str, name: str) -> list[Json]:
    issue = call.issue(number)
    issue.remove_label(name, by=call.require("triage"))
    return shapes.labels(issue)


@ROUTES.add("GET", "/labels", needs="issues")
def list_labels(call: Call) -> list[Json]:
    return [shapes.label(call.repository, each) for each in call.page(call.repository.labels)]


@ROUTES.add("POST", "/labels", 201, needs="issues")
def create_label(call: Call) -> Json:
    call.require("write")
    new = call.request.parse(NewLabel)
    label = call.repository.create_label(new.name, new.color, new.description)
    return shapes.label(call.repository, label)


@ROUTES.add("GET", "/pulls", needs="pull_requests")
def list_pulls(call: Call) -> list[Json]:
    query = call.request.query
    owner, colon, branch = query.get("head", "").partition(":")

    def is_wanted(pull: PullRequest) -> bool:
        # GitHub ignores a head that names no owner.
        return (
            query.get("state", "open") in (pull.state, "all")
            and query.get("base", pull.base) == pull.base
            and (not colon or pull.has_head(owner, branch))
        )

    newest_first = [each for each in reversed(call.repository.pull_requests) if is_wanted(each)]
    return [shapes.listed_pull(each) for each in call.page(newest_first)]


@ROUTES.add("POST", "/pulls", 201, needs="pull_requests")
def create_pull(call: Call) -> Json:
    login, new = call.require("write"), call.request.parse(NewPull)
    if login == ACTIONS_BOT and not call.repository.actions.may_create_pull_requests:
        message = "GitHub Actions is not permitted to create or approve pull requests."
        raise RefusalError(403, message)
    _check_text("PullRequest", new.title, new.body)
    owner, _, branch = new.head.rpartition(":")
    if owner and owner.casefold() != call.repository.owner.casefold():
        raise invalid("PullRequest", "invalid", field="head")
    pull = call.repository.open_pull_request(
        branch, new.title, new.body, base=new.base, draft=new.draft, by=login
    )
    return shapes.without_mergeability(shapes.pull(pull))


@ROUTES.add("GET", "/pulls/{number}", needs="pull_requests")
def get_pull(call: Call, number: str) -> Json:
    return shapes.pull(call.pull(number))


@ROUTES.add("PATCH", "/pulls/{number}", needs="pull_requests")
def edit_pull(call: Call, number: str) -> Json:
    pull = call.pull(number)
    login = call.require("write", unless_author=pull.author)
    changes = call.request.parse(PullChanges)
    _check_text("PullRequest", changes.title, changes.body)
    if changes.state == "open":
        pull.reopen()
    elif changes.state == "closed":
        pull.close()
    pull.edit(title=changes.title, body=changes.body, by=login)
    return shapes.pull(pull)


@ROUTES.add("GET", "/pulls/{number}/reviews", needs="pull_requests")
def list_reviews(call: Call, number: str) -> list[Json]:
    pull = call.pull(number)
    return [shapes.review(pull, each) for each in call.page(pull.reviews)]


@ROUTES.add("GET", "/git/ref/{ref}", needs="contents")
def get_reference(call: Call, ref: str) -> Json:
    kind, _, branch = ref.partition("/")
    if kind != "heads" or branch not in call.repository.branches:
        raise not_found()
    return shapes.reference(call.repository, branch)


@ROUTES.add("GET", "/branches/{ref}", needs="contents")
def get_branch(call: Call, name: str) -> Json:
    if name not in call.repository.branches:
        raise RefusalError(404, "Branch not found")
    return shapes.branch(call.repository, name)


@ROUTES.add("GET", "/rules/branches/{ref}")
def list_rules(call: Call, branch: str) -> list[Json]:
    names = call.repository.ruleset_checks.get(branch)
    return call.page([shapes.checks_rule(names)] if names else [])


@ROUTES.add("GET", "/commits/{ref}/check-runs", needs="checks")
def list_check_runs(call: Call, ref: str) -> Json:
    sha = call.commit(ref)
    runs = [each for each in call.repository.check_runs if each.sha == sha]
    if call.request.query.get("filter") != "all":
        runs = call.repository.latest_check_runs(sha)
    page = [shapes.check_run(call.repository, each) for each in call.page(runs)]
    return {"total_count": len(runs), "check_runs": page}


@ROUTES.add("GET", "/commits/{ref}/status", needs="statuses")
def get_combined_status(call: Call, ref: str) -> Json:
    sha = call.commit(ref)
    latest = {each.context.casefold(): each for each in call.repository.statuses if each.sha == sha}
    statuses = list(latest.values())
    return shapes.combined_status(call.repository, sha, statuses, call.page(statuses))


def _check_text(resource: str, title: str | None, body: str | None) -> None:
    if title is not None and not title.strip():
        raise invalid(resource, "missing_field", field="title")
    check_length("Issue", "title", title, 256)
    check_length("Issue", "body", body, BODY_CHARACTERS_MAX)
