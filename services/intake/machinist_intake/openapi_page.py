"""The OpenAPI description as a page. FastAPI's own would run a script from another host."""

import json
from html import escape
from typing import Any

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Machinist API</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<style>body { font: 1rem/1.5 system-ui; max-width: 50rem; margin: 2rem auto; padding: 0 1rem }
td { padding: .3rem 1rem .3rem 0; vertical-align: top } pre { overflow: auto }</style>
<h1>Machinist API</h1><p>Routes under <code>/api/v1</code> take <code>Authorization: Bearer</code>
with the server's token. The whole description is <a href="openapi.json">openapi.json</a>.</p>"""


def openapi_page(description: dict[str, Any]) -> str:
    routes = (
        f"<tr><td><code>{method.upper()} {escape(path)}</code><td>{escape(operation['summary'])}"
        for path, operations in description["paths"].items()
        for method, operation in operations.items()
    )
    schemas = (
        f"<h2>{escape(name)}</h2><pre>{escape(json.dumps(schema, indent=2))}</pre>"
        for name, schema in description["components"]["schemas"].items()
        if "ValidationError" not in name
    )
    return "\n".join([_HEAD, "<table>", *routes, "</table>", *schemas])
