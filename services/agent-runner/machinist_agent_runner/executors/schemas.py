"""An answer's schema in the subset that OpenAI's strict mode takes.

Objects are closed and require every property, so an answer that fits this fits the original's
shape. Bounds, which strict mode takes only in part, are told in words; the runner enforces them.
"""

from collections.abc import Mapping
from typing import Any

type Schema = Mapping[str, Any]

_TYPES = {str: "string", int: "integer", bool: "boolean", type(None): "null"}
_BOUNDS = (
    *("minLength", "maxLength", "pattern", "minItems", "maxItems", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)


def strict(schema: Schema) -> dict[str, Any]:
    def convert(node: Schema) -> dict[str, Any]:
        if "$ref" in node:
            node = {**schema["$defs"][node["$ref"].rpartition("/")[2]], **node}
        result = {key: node[key] for key in ("type", "enum") if key in node}
        if "enum" in node and "type" not in node:
            types = sorted({_TYPES[type(value)] for value in node["enum"]})
            result["type"] = types[0] if len(types) == 1 else types
        if options := node.get("anyOf") or node.get("oneOf"):
            result["anyOf"] = [convert(option) for option in options]
        if "items" in node:
            result["items"] = convert(node["items"])
        if node.get("type") == "object":
            properties = {name: convert(each) for name, each in node["properties"].items()}
            result |= {"properties": properties, "required": list(properties)}
            result["additionalProperties"] = False
        notes = [node.get("description"), *(f"({b}: {node[b]})" for b in _BOUNDS if b in node)]
        if description := " ".join(filter(None, notes)):
            result["description"] = description
        return result

    return convert(schema)
