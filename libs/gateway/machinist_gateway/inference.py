"""Which model requests pass: those that make the vendor do nothing but run the model.

A vendor that fetches a URL or searches the web for a sandbox would be a way round the host rules,
and a stored file or a background job would outlive the step and escape the meter.
"""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from machinist_gateway.permit import Vendor
from machinist_gateway.wire import RefusedError

type Json = dict[str, Any]

# What follows the gateway's URL in a vendor's base URL, and the endpoints under that.
PREFIXES: frozendict[Vendor, str] = frozendict({"anthropic": "/anthropic", "openai": "/openai/v1"})
COUNT_TOKENS = "/v1/messages/count_tokens"
CHAT = "/chat/completions"
ENDPOINTS: frozendict[Vendor, tuple[str, ...]] = frozendict(
    {
        "anthropic": ("/v1/messages", COUNT_TOKENS),
        "openai": ("/responses", "/responses/compact", CHAT),
    }
)

_SERVER_FIELDS = ("mcp_servers", "container", "web_search_options", "background", "prompt")
_CLIENT_TOOL = re.compile(
    r"custom|function|namespace|local_shell|apply_patch|tool_search(_tool_\w+)?"
    r"|(bash|text_editor|memory)_\d+"
)
_WEB_TOOL = re.compile("web_search|web_fetch|code_execution|mcp")
_SEARCH_MODEL = re.compile(r"-search-(preview|api)|:online")
_SCHEMA_FIELDS = frozenset({"input_schema", "parameters", "schema"})


def vet(endpoint: str, body: bytes) -> Json:
    """The request to send in place of `body`, so that the vendor reads exactly what was checked."""
    try:
        request = msgspec.json.decode(body, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise RefusedError(400, "the body must be an uncompressed JSON object.") from error
    if feature := next(_server_features(request), None):
        raise RefusedError(400, f"{feature} would act outside the sandbox, and is not allowed.")
    if endpoint == CHAT and request.get("stream"):
        # Without this, a Chat Completions stream reports no usage.
        request["stream_options"] = {"include_usage": True}
    return request


def _server_features(request: Json) -> Iterator[str]:
    yield from (name for name in _SERVER_FIELDS if request.get(name) not in (None, False, []))
    if _SEARCH_MODEL.search(str(request.get("model"))):
        yield "a search model"
    for part in _objects(request):
        if isinstance(tools := part.get("tools"), list):
            yield from (f"the tool {tool['type']!r:.60}" for tool in tools if _is_hosted(tool))
        # A tool can also be added in the middle of a conversation.
        if isinstance(kind := part.get("type"), str) and _WEB_TOOL.match(kind):
            yield f"the tool {kind!r:.60}"
        if _is_remote(part):
            yield "content given by URL or file id"


def _objects(request: Json) -> Iterator[Json]:
    """Every object that the vendor interprets. Schemas and tool arguments are the agent's data."""
    pending: list[object] = [request]
    while pending:
        match pending.pop():
            case list(items):
                pending += items
            case dict(part):
                yield part
                is_call = part is not request and part.get("type") == "tool_use"
                skipped = {"input"} if is_call else _SCHEMA_FIELDS
                pending += (value for name, value in part.items() if name not in skipped)


def _is_hosted(tool: object) -> bool:
    match tool:
        case {"type": "shell", "environment": {"type": "local"}} | {"type": None}:
            return False
        case {"type": kind}:
            return not _CLIENT_TOOL.fullmatch(str(kind))
    return False


def _is_remote(part: Json) -> bool:
    match part:
        case {"source": {"type": "url" | "file"}} | {"file_url": str()} | {"file_id": str()}:
            return True
        case {"image_url": str(url) | {"url": str(url)}}:
            return not url.startswith("data:")
    return False
