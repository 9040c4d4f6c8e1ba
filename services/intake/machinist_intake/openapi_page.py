"""The OpenAPI description as a page. FastAPI's own would run a script from another host."""

import json
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from machinist_intake.console.rendering import page


def openapi_page(request: Request, description: dict[str, Any]) -> Response:
    schemas = {
        name: json.dumps(schema, indent=2)
        for name, schema in description["components"]["schemas"].items()
        if "ValidationError" not in name
    }
    return page(request, "api", paths=description["paths"], schemas=schemas)
