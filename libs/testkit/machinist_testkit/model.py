"""A scripted model on loopback, for Anthropic Messages, OpenAI Responses and Chat Completions.

A script is a list of steps, of which each call takes the next and the last repeats, or a function
from a `ModelRequest` to a step. A step is one of:

    {"shell": "echo hi > f"}          call the client's shell tool
    {"tool": "Edit", "input": {}}     call a named tool; a string input makes a free-form call
    {"json": {...}}                   the final structured answer
    {"text": "..."}                   the final plain answer
    {"status": 429, "error": {...}}   an HTTP error, with fields for its body

Any step may add `headers`; `delay_s` before the reply; `deltas`, the number of pieces in which
text is streamed, and `pace_s` between events; `gzip`; and `cut`, which withholds the second half
of the reply and then does one of "reset", "eof" and "stall".
"""

import json
import re
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from machinist_testkit.model_dialects import DIALECTS, Json, Step

type Script = Sequence[Step] | Callable[[ModelRequest], Step]

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_RESULT_TYPES = ("tool_result", "function_call_output", "custom_tool_call_output")
_HEADING = re.compile(r"^# Role: (\S+) \(round (\d+)\)", re.MULTILINE)


@dataclass(frozen=True)
class ModelRequest:
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    body: Json

    @property
    def prompt(self) -> str:
        """All the text that the user's side of the conversation holds."""
        parts = [p for turn in self._turns if turn.get("role") == "user" for p in _parts(turn)]
        return "\n".join(part["text"] for part in parts if "text" in part)

    @property
    def results(self) -> list[str]:
        """What the agent's tools have returned so far."""
        items = [item for turn in self._turns for item in (turn, *_parts(turn))]
        found = [i for i in items if i.get("type") in _RESULT_TYPES or i.get("role") == "tool"]
        outputs = [item.get("content", item.get("output")) for item in found]
        return [output if isinstance(output, str) else json.dumps(output) for output in outputs]

    @property
    def tool_results(self) -> int:
        return len(self.results)

    @property
    def role(self) -> str | None:
        return found[1] if (found := _HEADING.search(self.prompt)) else None

    @property
    def round(self) -> int | None:
        return int(found[2]) if (found := _HEADING.search(self.prompt)) else None

    @property
    def _turns(self) -> list[Json]:
        turns = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": turns}] if isinstance(turns, str) else turns


def _parts(turn: Json) -> list[Json]:
    content = turn.get("content") or []
    return [{"text": content}] if isinstance(content, str) else content


class ScriptedModel(ThreadingHTTPServer):
    """`url` is an `ANTHROPIC_BASE_URL`, and with `/v1` an `OPENAI_BASE_URL`."""

    request_queue_size = 64

    def __init__(self, script: Script, host: str = "127.0.0.1") -> None:
        if not script:
            raise ValueError("the script needs at least one step")
        super().__init__((host, 0), _Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.requests: list[ModelRequest] = []
        self._script = script
        self._calls = 0
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def next_step(self, request: ModelRequest) -> tuple[int, Step]:
        with self._lock:
            self._calls += 1
            number = self._calls
        if callable(self._script):
            return number, self._script(request)
        return number, self._script[min(number, len(self._script)) - 1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptedModel

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are kept in `requests`, not printed."""

    def handle(self) -> None:
        with suppress(ConnectionError):  # An agent may be ended at any moment.
            super().handle()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ModelRequest(self.command, self.path, headers, body)
        self.server.requests.append(request)
        path = self.path.partition("?")[0]
        dialect = next((each for end, each in DIALECTS.items() if path.endswith(end)), None)
        if dialect is None:
            return self._fail({"status": 404})
        number, step = self.server.next_step(request)
        time.sleep(step.get("delay_s", 0))
        if "status" in step:
            return self._fail(step)
        whole, events = dialect(step, body, number)
        if body.get("stream"):
            return self._send(step, "text/event-stream", [_frame(event) for event in events])
        text = json.dumps(whole)
        return self._send(step, "application/json", [text[:20], text[20:]])

    def do_GET(self) -> None:
        self.do_POST()

    def _fail(self, step: Step) -> None:
        kind = _ERROR_TYPES.get(step["status"], "api_error")
        error = {"type": kind, "message": f"scripted {step['status']}"} | step.get("error", {})
        self._send(step, "application/json", [json.dumps({"type": "error", "error": error})])

    def _send(self, step: Step, content_type: str, pieces: list[str]) -> None:
        packer = zlib.compressobj(wbits=31) if step.get("gzip") else None
        headers = {"content-type": content_type, "transfer-encoding": "chunked"}
        headers |= {"content-encoding": "gzip"} if packer else {}
        self.send_response(step.get("status", 200))
        for name, value in (headers | step.get("headers", {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        cut = step.get("cut")
        started_s = time.monotonic()
        for n, piece in enumerate(pieces[: len(pieces) // 2] if cut else pieces):
            if (wait_s := started_s + n * step.get("pace_s", 0) - time.monotonic()) > 0:
                time.sleep(wait_s)
            data = piece.encode()
            self._chunk(packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH) if packer else data)
        if cut == "stall":
            self.rfile.read(1)  # until the client hangs up
        if cut in ("reset", "stall"):
            self.close_connection = True
            return
        if packer:
            self._chunk(packer.flush())
        self._chunk(b"")

    def _chunk(self, data: bytes) -> None:
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def _frame(event: Json | str) -> str:
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
