"""Judges recorded traffic by GitHub's own descriptions, and by nothing that we wrote.

So a client and the stand-in cannot agree on a path, a field or a type that GitHub does not have.
"""

import json
import re
from functools import cache
from urllib.parse import unquote

import graphql

from tests.contract.descriptions import graphql_schema, openapi
from tests.contract.schemas import mismatches, resolved

# Any endpoint can redirect, refuse or fail in these ways, whether or not its description says so.
COMMON_ERRORS = {301, 400, 401, 403, 404, 429, 500, 502, 503, 504}
BASIC_ERROR = {"$ref": "#/components/schemas/basic-error"}
# GitHub's links and redirects name a repository by id, a form that the description leaves out.
REPOSITORY_BY_ID = re.compile(r"^/repositories/[0-9]+")


def violations(exchanges) -> list[str]:
    """One line for each distinct way in which the traffic departs from GitHub's API."""
    distinct = {_essence(each): each for each in exchanges if not (each.is_git or each.is_storage)}
    found = (f"{each}: {problem}" for each in distinct.values() for problem in _problems(each))
    return list(dict.fromkeys(found))


def _operation_for(request):
    """The most specific operation that fits, and the values in the path."""
    path = REPOSITORY_BY_ID.sub("/repos/owner/name", request.raw_path)
    for template, pattern, operation in _operations(request.method.lower()):
        if found := re.fullmatch(pattern, path):
            names = re.findall(r"\{(.+?)\}", template)
            return operation, dict(zip(names, map(unquote, found.groups()), strict=True))
    return None


def _essence(exchange):
    """Polls repeat by the thousand, and one of each is enough to check."""
    request, reply = exchange.request, exchange.reply
    is_conditional = "if-none-match" in request.headers
    return request.method, request.target, request.body, is_conditional, reply.status, reply.body


@cache
def _operations(method):
    operations = [
        (template, _pattern(template, item[method]), item[method])
        for template, item in openapi()["paths"].items()
        if method in item
    ]
    return sorted(operations, key=lambda each: -len(re.sub(r"\{.+?\}", "", each[0])))


def _pattern(template, operation):
    for name, parameter in _parameters(operation, "path").items():
        value = "(.+)" if parameter.get("x-multi-segment") else "([^/]+)"
        template = template.replace(f"{{{name}}}", value)
    return template


def _parameters(operation, place):
    parameters = map(resolved, operation.get("parameters", ()))
    return {each["name"]: each for each in parameters if each["in"] == place}


def _problems(exchange):
    request = exchange.request
    if (request.method, request.path) == ("POST", "/graphql"):
        yield from _graphql_problems(request.body)
    elif found := _operation_for(request):
        operation, path_values = found
        yield from _parameter_problems(operation, "path", path_values)
        yield from _parameter_problems(operation, "query", request.query)
        yield from _request_problems(operation, request.body)
        yield from _reply_problems(operation, exchange)
    else:
        yield "GitHub has no such operation"


def _parameter_problems(operation, place, values):
    known = _parameters(operation, place)
    for name, parameter in known.items():
        if parameter.get("required") and name not in values:
            yield f"{place} parameter {name} is missing"
    for name, text in values.items():
        if name not in known:
            yield f"{place} parameter {name} is unknown"
            continue
        schema = resolved(known[name]["schema"])
        is_literal = schema.get("type") != "string" and re.fullmatch(r"0|[1-9]\d*|true|false", text)
        for problem in mismatches(json.loads(text) if is_literal else text, schema):
            yield f"{place} parameter {name} {problem}"


def _request_problems(operation, body):
    described = resolved(operation.get("requestBody", {}))
    if body or described.get("required"):
        yield from _body_problems("request", body, _json_schema(described))


def _reply_problems(operation, exchange):
    request, reply = exchange.request, exchange.reply
    if (described := operation["responses"].get(str(reply.status))) is not None:
        yield from _body_problems("reply", reply.body, _json_schema(resolved(described)))
    elif reply.status == 304 and "if-none-match" in request.headers:
        yield from _body_problems("reply", reply.body, None)
    elif reply.status in COMMON_ERRORS:
        yield from _body_problems("reply", reply.body, BASIC_ERROR)
    else:
        yield "the status is not described"


def _json_schema(described):
    return described.get("content", {}).get("application/json", {}).get("schema")


def _body_problems(side, body, schema):
    if schema is None:
        return [f"the {side} should have no body"] if body else []
    try:
        return [f"{side} {problem}" for problem in mismatches(json.loads(body), schema)]
    except json.JSONDecodeError, UnicodeDecodeError:
        return [f"the {side} is not JSON"]


def _graphql_problems(body):
    try:
        sent = json.loads(body)
        document = graphql.parse(sent["query"])
    except (ValueError, KeyError, TypeError, graphql.GraphQLError) as error:
        return [f"the request holds no GraphQL document: {error!r}"]
    if errors := graphql.validate(graphql_schema(), document):
        return [each.message for each in errors]
    operation = graphql.get_operation_ast(document, sent.get("operationName"))
    if operation is None:
        return ["the request selects no operation"]
    values = graphql.get_variable_values(
        graphql_schema(), operation.variable_definitions or (), sent.get("variables") or {}
    )
    return [each.message for each in values] if isinstance(values, list) else []
