"""One scripted step as each vendor would send it: a whole reply, and the same as a stream."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from machinist_events.usage import Tokens

type Json = dict[str, Any]
type Step = Mapping[str, Any]
type Rendered = tuple[Json, list[Json | str]]

TOKENS_PER_CALL = Tokens(input=1000, cached=200, output=50)
_PROMPT_TOKENS = TOKENS_PER_CALL.input + TOKENS_PER_CALL.cached


def _text(step: Step) -> str:
    return json.dumps(step["json"]) if "json" in step else str(step.get("text", ""))


def _pieces(step: Step, text: str) -> list[str]:
    count = step.get("deltas", 1)
    return [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]


def _tool_call(step: Step, shell_tool: str, shell_argument: str) -> tuple[str, Any] | None:
    if "shell" in step:
        return shell_tool, {shell_argument: step["shell"]}
    return (step["tool"], step["input"]) if "tool" in step else None


def anthropic_messages(step: Step, request: Json, number: int) -> Rendered:
    call = _tool_call(step, "Bash", "command")
    if "json" in step and any(
        t.get("name") == "StructuredOutput" for t in request.get("tools", [])
    ):
        call = "StructuredOutput", step["json"]
    block: Json
    empty: Json
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": call[1]}
        empty = block | {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call[1])}]
    else:
        block = {"type": "text", "text": _text(step)}
        empty = block | {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(step, _text(step))]
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    output = {"output_tokens": TOKENS_PER_CALL.output}
    usage = {
        "input_tokens": TOKENS_PER_CALL.input,
        "cache_read_input_tokens": TOKENS_PER_CALL.cached,
    }
    message: Json = {"id": f"msg_{number}", "type": "message", "role": "assistant"}
    message |= {"model": request.get("model"), "content": [], "stop_reason": None}
    return message | stop | {"content": [block], "usage": usage | output}, [
        {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": output},
        {"type": "message_stop"},
    ]


def openai_responses(step: Step, request: Json, number: int) -> Rendered:
    item: Json
    deltas: list[Json] = []
    match _tool_call(step, "exec_command", "cmd"):
        case name, str(text):
            item = {"type": "custom_tool_call", "name": name, "input": text}
            item["call_id"] = f"call_{number}"
        case name, arguments:
            item = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
            item["call_id"] = f"call_{number}"
        case None:
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
            deltas = [{"type": "response.output_item.added", "item": dict(item)}]
            deltas += [
                {"type": "response.output_text.delta", "delta": piece}
                for piece in _pieces(step, _text(step))
            ]
            item["content"] = [{"type": "output_text", "text": _text(step)}]
    usage = {
        "input_tokens": _PROMPT_TOKENS,
        "input_tokens_details": {"cached_tokens": TOKENS_PER_CALL.cached},
        "output_tokens": TOKENS_PER_CALL.output,
        "total_tokens": TOKENS_PER_CALL.total,
    }
    response: Json = {"id": f"resp_{number}", "model": request.get("model")}
    return response | {"usage": usage, "output": [item]}, [
        {"type": "response.created", "response": response},
        *deltas,
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def openai_chat(step: Step, request: Json, number: int) -> Rendered:
    message: Json = {"role": "assistant", "content": _text(step)}
    deltas = [message | {"content": piece} for piece in _pieces(step, _text(step))]
    if call := _tool_call(step, "bash", "command"):
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        calls = [{"index": 0, "id": f"call_{number}", "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
        deltas = [message]
    last: Json = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    usage = {
        "prompt_tokens": _PROMPT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": TOKENS_PER_CALL.cached},
        "completion_tokens": TOKENS_PER_CALL.output,
        "total_tokens": TOKENS_PER_CALL.total,
    }
    base: Json = {"id": f"chatcmpl-{number}", "created": 0, "model": request.get("model")}
    chunk = base | {"object": "chat.completion.chunk"}
    wants_usage = request.get("stream_options", {}).get("include_usage")
    whole = {"object": "chat.completion", "choices": [last | {"message": message}], "usage": usage}
    return base | whole, [
        *(chunk | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas),
        chunk | {"choices": [last | {"delta": {}}]},
        *([chunk | {"choices": [], "usage": usage}] if wants_usage else []),
        "[DONE]",
    ]


DIALECTS: frozendict[str, Callable[[Step, Json, int], Rendered]] = frozendict(
    {
        "/messages": anthropic_messages,
        "/responses": openai_responses,
        "/chat/completions": openai_chat,
    }
)
