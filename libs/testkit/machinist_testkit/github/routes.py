"""The REST endpoints below a repository. A refused request changes nothing."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct

from machinist_testkit.github import shapes
from machinist_testkit.github.call import Call
from machinist_testkit.github.pull import PullRequest
from machinist_testkit.github.wire import Json, RefusalError, check_length, invalid, not_found
from machinist_testkit.github.world import BODY_CHARACTERS_MAX

PLACEHOLDERS = frozendict(number=r"([0-9]{1,18})", name=r"([^/]+)", ref=r"(.+)")

type Handler = Callable[..., Json | list[Json]]


class Route(NamedTuple):
    method: str
    pattern: re.Pattern[str]
    status: int
    handler: Handler


ROUTES: list[Route] = []


def route(method: str, template: str, status: int = 200) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, re.compile(template.format_map(PLACEHOLDERS)), status, handler))
        return handler

    return register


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


@route("GET", "")
def get_repository(call: Call) -> Json:
    return shapes.full_repository(call.repository, call.login)


@route("GET", "/collaborators/{name}/permission")
def get_permission(call: Call, login: str) -> Json:
    call.require("write")
    if login.casefold() not in call.repository.world.users:
        raise RefusalError(404, f"{login} is not a user")
    return shapes.permission(call.repository, login)


@route("GET", "/issues/{number}")
def get_issue(call: Call, number: str) -> Json:
    return shapes.issue(call.issue(number))


@route("GET", "/issues/{number}/comments")
def list_comments(call: Call, number: str) -> list[Json]:
    issue, since = call.issue(number), call.request.query.get("since", "")
    comments = [each for each in issue.comments if each.updated_at >= since]
    return [shapes.comment(issue, each) for each in call.page(comments)]


@route("POST", "/issues/{number}/comments", 201)
def create_comment(call: Call, number: str) -> Json:
    issue, login = call.issue(number), call.require("read")
    return shapes.comment(issue, issue.comment(call.request.parse(CommentText).body, by=login))


@route("PATCH", "/issues/comments/{number}")
def edit_comment(call: Call, comment_id: str) -> Json:
    for issue in call.repository.numbered:
        for comment in issue.comments:
            if comment.id == int(comment_id) and not issue.deleted:
                call.require("write", unless_author=comment.author)
                body = call.request.parse(CommentText).body
                return shapes.comment(issue, issue.edit_comment(comment, body))
    raise not_found()


@route("GET", "/issues/{number}/labels")
def list_issue_labels(call: Call, number: str) -> list[Json]:
    return call.page(shapes.labels(call.issue(number)))


@route("POST", "/issues/{number}/labels")
def add_labels(call: Call, number: str) -> list[Json]:
    issue, login = call.issue(number), call.require("triage")
    names = call.request.parse(LabelNames).labels
    for name in names:
        call.repository.check_label_name(name)
    for name in names:
        issue.add_label(name, by=login)
    return shapes.labels(issue)


@route("DELETE", "/issues/{number}/labels/{name}")
def remove_label(call: Call, number: str, name: str) -> list[Json]:
    issue = call.issue(number)
    issue.remove_label(name, by=call.require("triage"))
    return shapes.labels(issue)


@route("GET", "/labels")
def list_labels(call: Call) -> list[Json]:
    return [shapes.label(call.repository, each) for each in call.page(call.repository.labels)]


@route("POST", "/labels", 201)
def create_label(call: Call) -> Json:
    call.require("write")
    new = call.request.parse(NewLabel)
    label = call.repository.create_label(new.name, new.color, new.description)
    return shapes.label(call.repository, label)


@route("GET", "/pulls")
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


@route("POST", "/pulls", 201)
def create_pull(call: Call) -> Json:
    login, new = call.require("write"), call.request.parse(NewPull)
    _check_pull_text(new.title, new.body)
    owner, _, branch = new.head.rpartition(":")
    if owner and owner.casefold() != call.repository.owner.casefold():
        raise invalid("PullRequest", "invalid", field="head")
    pull = call.repository.open_pull_request(
        branch, new.title, new.body, base=new.base, draft=new.draft, by=login
    )
    return shapes.without_mergeability(shapes.pull(pull))


@route("GET", "/pulls/{number}")
def get_pull(call: Call, number: str) -> Json:
    return shapes.pull(call.pull(number))


@route("PATCH", "/pulls/{number}")
def edit_pull(call: Call, number: str) -> Json:
    pull = call.pull(number)
    call.require("write", unless_author=pull.author)
    changes = call.request.parse(PullChanges)
    _check_pull_text(changes.title, changes.body)
    if changes.state == "open":
        pull.reopen()
    elif changes.state == "closed":
        pull.close()
    pull.edit(title=changes.title, body=changes.body)
    return shapes.pull(pull)


@route("GET", "/pulls/{number}/reviews")
def list_reviews(call: Call, number: str) -> list[Json]:
    pull = call.pull(number)
    return [shapes.review(pull, each) for each in call.page(pull.reviews)]


@route("GET", "/git/ref/{ref}")
def get_reference(call: Call, ref: str) -> Json:
    kind, _, branch = ref.partition("/")
    if kind != "heads" or branch not in call.repository.branches:
        raise not_found()
    return shapes.reference(call.repository, branch)


@route("GET", "/commits/{ref}/check-runs")
def list_check_runs(call: Call, ref: str) -> Json:
    sha = call.commit(ref)
    runs = [each for each in call.repository.check_runs if each.sha == sha]
    if call.request.query.get("filter") != "all":
        runs = list({each.name: each for each in runs}.values())
    page = [shapes.check_run(call.repository, each) for each in call.page(runs)]
    return {"total_count": len(runs), "check_runs": page}


@route("GET", "/commits/{ref}/status")
def get_combined_status(call: Call, ref: str) -> Json:
    sha = call.commit(ref)
    latest = {each.context.casefold(): each for each in call.repository.statuses if each.sha == sha}
    statuses = list(latest.values())
    return shapes.combined_status(call.repository, sha, statuses, call.page(statuses))


def _check_pull_text(title: str | None, body: str | None) -> None:
    if title is not None and not title.strip():
        raise invalid("PullRequest", "missing_field", field="title")
    check_length("Issue", "title", title, 256)
    check_length("Issue", "body", body, BODY_CHARACTERS_MAX)
