"""Checks a JSON value against a schema of GitHub's OpenAPI description.

It is stricter than the description in one way: an object may hold only the fields listed for it.
Otherwise a misspelt or invented field would pass.
"""

from datetime import datetime
from functools import reduce
from operator import getitem

from jsonschema import Draft4Validator, FormatChecker
from jsonschema.exceptions import best_match

from tests.contract.descriptions import openapi

COMBINATORS = ("allOf", "anyOf", "oneOf")
MESSAGE_CHARACTERS_MAX = 200
FORMATS = FormatChecker([])


@FORMATS.checks("date-time", raises=ValueError)
def _is_a_time_with_a_zone(value):
    return not isinstance(value, str) or datetime.fromisoformat(value).tzinfo is not None


def resolved(node):
    if "$ref" not in node:
        return node
    return resolved(reduce(getitem, node["$ref"].split("/")[1:], openapi()))


def mismatches(value, schema):
    validator = Draft4Validator(_as_json_schema(schema), format_checker=FORMATS)
    errors = (best_match([error]) for error in validator.iter_errors(value))
    return [f"{each.json_path}: {each.message[-MESSAGE_CHARACTERS_MAX:]}" for each in errors]


def _as_json_schema(schema, *, closed=True, enclosing=()):
    """Inlines references and spells out `nullable`. A schema within itself accepts anything."""
    if reference := schema.get("$ref"):
        if reference in enclosing:
            return {}
        enclosing = (*enclosing, reference)
    schema = dict(resolved(schema))

    def convert(inner, closed=True):
        return _as_json_schema(inner, closed=closed, enclosing=enclosing)

    # Where several schemas each list some of an object's fields, none of them can be closed.
    is_shared = "properties" in schema or len(schema.get("allOf", ())) > 1
    for key in schema.keys() & COMBINATORS:
        schema[key] = [convert(each, closed and not is_shared) for each in schema[key]]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = convert(schema[key])
    if fields := schema.get("properties"):
        # The description requires a few fields that it forgets to list.
        listed = {name: {} for name in schema.get("required", ())} | fields
        schema["properties"] = {name: convert(each) for name, each in listed.items()}
        if closed and not schema.keys() & COMBINATORS:
            schema.setdefault("additionalProperties", False)
    return {"anyOf": [schema, {"type": "null"}]} if schema.get("nullable") else schema
