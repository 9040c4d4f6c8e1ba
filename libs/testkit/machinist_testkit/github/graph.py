"""GraphQL. As on GitHub, a failure is a 200 whose `errors` each carry a `type`.

Objects are dictionaries; a field that takes arguments is a function, which graphql-core calls.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Any

import graphql
from msgspec import Struct

from machinist_testkit.github.access import Caller, Level
from machinist_testkit.github.issue import Issue
from machinist_testkit.github.pull import PullRequest
from machinist_testkit.github.records import Comment, Thread, TimelineEvent
from machinist_testkit.github.repository import Repository
from machinist_testkit.github.wire import Json, RefusalError, Reply, Request, json_reply
from machinist_testkit.github.world import World

PAGE_ITEMS_MAX = 100


class Operation(Struct, rename="camel"):
    query: str
    variables: dict[str, Any] | None = None
    operation_name: str | None = None


class TypedError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@cache
def schema() -> graphql.GraphQLSchema:
    source = files("machinist_testkit.github").joinpath("schema.graphql").read_text()
    return graphql.build_schema(source)


def is_mutation(request: Request) -> bool:
    try:
        sent = request.parse(Operation)
        operation = graphql.get_operation_ast(graphql.parse(sent.query), sent.operation_name)
    except RefusalError, graphql.GraphQLError:
        return False
    return operation is not None and operation.operation is graphql.OperationType.MUTATION


def answer(world: World, request: Request, caller: Caller) -> Reply:
    login = caller.signed_in()
    sent = request.parse(Operation)
    root = {
        "viewer": {"login": login},
        "repository": lambda _, owner, name: _repository(world, caller, f"{owner}/{name}"),
        "markPullRequestReadyForReview": lambda _, input: _flip(world, caller, input, draft=False),
        "convertPullRequestToDraft": lambda _, input: _flip(world, caller, input, draft=True),
    }
    result = graphql.graphql_sync(
        schema(),
        sent.query,
        root,
        variable_values=sent.variables,
        operation_name=sent.operation_name,
    )
    document: Json = {} if result.data is None else {"data": result.data}
    if result.errors:
        document["errors"] = [_error(each) for each in result.errors]
    return json_reply(document)


def _error(error: graphql.GraphQLError) -> Json:
    match error.original_error:
        case TypedError(kind=kind):
            return {"type": kind, **error.formatted}
        case None | graphql.GraphQLError():
            return {**error.formatted}
        case crash:
            raise crash


def _repository(world: World, caller: Caller, full_name: str) -> Json:
    repository = world.visible_repository(full_name, caller)
    if repository is None:
        message = f"Could not resolve to a Repository with the name '{full_name}'."
        raise TypedError("NOT_FOUND", message)
    return {
        "issue": lambda _, number: _issue(_numbered(repository, number, Issue, caller), caller),
        "pullRequest": lambda _, number: _pull(_numbered(repository, number, PullRequest, caller)),
    }


def _numbered[T: Issue](repository: Repository, number: int, kind: type[T], caller: Caller) -> T:
    _permit(caller, repository, kind.permission, "read")
    item = repository.issue(number)
    if type(item) is not kind or item.deleted or item.moved_to:
        message = f"Could not resolve to a {kind.__name__} with the number of {number}."
        raise TypedError("NOT_FOUND", message)
    return item


def _permit(caller: Caller, repository: Repository, permission: str, level: Level) -> None:
    if not caller.may(repository, permission, level):
        raise TypedError("FORBIDDEN", caller.shut_out().message)


def _visible_pulls(world: World, caller: Caller) -> list[PullRequest]:
    visible = (
        each
        for each in world.repositories.values()
        if caller.holds(each, "read") and caller.may(each, "pull_requests", "read")
    )
    return [pull for repository in visible for pull in repository.pull_requests]


def _flip(world: World, caller: Caller, given: Json, *, draft: bool) -> Json:
    node_id = given["pullRequestId"]
    pull = next((each for each in _visible_pulls(world, caller) if each.node_id == node_id), None)
    if pull is None:
        message = f"Could not resolve to a node with the global id of '{node_id}'"
        raise TypedError("NOT_FOUND", message)
    for permission in ("pull_requests", "contents"):
        _permit(caller, pull.repository, permission, "write")
    if caller.login != pull.author and not caller.holds(pull.repository, "write"):
        raise TypedError("FORBIDDEN", f"{caller.login} does not have the correct permissions")
    try:
        pull.set_draft(draft)
    except RefusalError as refusal:
        raise TypedError("UNPROCESSABLE", refusal.message) from refusal
    return {"pullRequest": _pull(pull), "clientMutationId": given.get("clientMutationId")}


def _issue(issue: Issue, caller: Caller) -> Json:
    def closers(info: graphql.GraphQLResolveInfo[None], **arguments: Any) -> Json:
        abandoned_too = arguments.pop("includeClosedPrs")
        pulls = [
            pull
            for pull in _visible_pulls(issue.world, caller)
            if issue in pull.closes and (pull.state == "open" or pull.merged or abandoned_too)
        ]
        return _connection(pulls, _pull, info, **arguments)

    def timeline(info: graphql.GraphQLResolveInfo[None], **arguments: Any) -> Json:
        kinds = arguments.pop("itemTypes", None)
        events = [each for each in issue.timeline if kinds is None or each.kind in kinds]
        return _connection(events, _event, info, **arguments)

    return {
        "number": issue.number,
        "url": issue.url,
        "state": issue.state.upper(),
        "title": issue.title,
        "body": issue.body or "",
        "author": _actor(issue.author),
        "lastEditedAt": issue.last_edited_at,
        "timelineItems": timeline,
        "closedByPullRequestsReferences": closers,
    }


def _event(event: TimelineEvent) -> Json:
    return {
        "__typename": event.kind.title().replace("_", ""),
        "id": f"EV_{event.id}",
        "createdAt": event.created_at,
        "actor": _actor(event.by),
        "label": {"name": event.name},
    }


def _pull(pull: PullRequest) -> Json:
    return {
        "id": pull.node_id,
        "number": pull.number,
        "url": pull.url,
        "state": "MERGED" if pull.merged else pull.state.upper(),
        "isDraft": pull.draft,
        "headRefName": pull.branch,
        "isCrossRepository": pull.from_fork,
        "author": _actor(pull.author),
        "reviewThreads": partial(_connection, pull.threads, partial(_thread, pull)),
    }


def _thread(pull: PullRequest, thread: Thread) -> Json:
    return {
        "id": f"PRRT_{thread.id}",
        "isResolved": thread.resolved,
        "path": thread.path,
        "line": thread.line,
        "comments": partial(_connection, thread.comments, partial(_comment, pull)),
    }


def _comment(pull: PullRequest, comment: Comment) -> Json:
    return {
        "id": f"PRRC_{comment.id}",
        "author": _actor(comment.author),
        "body": comment.body,
        "url": f"{pull.url}#discussion_r{comment.id}",
        "createdAt": comment.created_at,
    }


def _actor(login: str) -> Json:
    """Unlike REST, GraphQL gives a bot's login without its suffix."""
    bare = login.removesuffix("[bot]")
    return {"__typename": "User" if bare == login else "Bot", "login": bare}


def _connection[T](
    items: Sequence[T],
    render: Callable[[T], Json],
    info: graphql.GraphQLResolveInfo[None],
    first: int | None = None,
    after: str | None = None,
    last: int | None = None,
) -> Json:
    count = last if first is None else first
    if count is None:
        message = f"You must provide a `first` or `last` value to paginate `{info.field_name}`."
        raise TypedError("MISSING_PAGINATION_BOUNDARIES", message)
    if not 0 <= count <= PAGE_ITEMS_MAX:
        message = f"Requesting {count} records on `{info.field_name}` is outside the limit of 100."
        raise TypedError("EXCESSIVE_PAGINATION", message)
    cursors = [None, *(f"cursor:{index}" for index in range(len(items)))]
    if after not in cursors:
        raise TypedError("INVALID_CURSOR_ARGUMENTS", f"`{after}` is not a valid cursor.")
    start = cursors.index(after)
    if first is None:
        start = max(start, len(items) - count)
    page = items[start : start + count]
    end = start + len(page)
    return {
        "nodes": [render(each) for each in page],
        "totalCount": len(items),
        "pageInfo": {"hasNextPage": end < len(items), "endCursor": cursors[end] if page else None},
    }
