"""The span and the metrics of one model call. Nothing of its request or reply is recorded.

The model's name comes from the sandbox, so it counts only once the vendor has accepted it.
"""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from yarl import URL

from machinist_gateway.call import Call
from machinist_gateway.permit import Vendor
from machinist_telemetry.metrics import MODEL_DURATION, MODEL_TOKENS
from machinist_telemetry.spans import Place, span

_MODEL_NAME = re.compile(r"[A-Za-z0-9._:/@\[\]-]{1,100}")


@contextmanager
def observing(
    call: Call, vendor: Vendor, url: URL, model: object, place: Place | None
) -> Iterator[None]:
    about: dict[str, str | int | None] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": vendor,
        "machinist.upstream": "model",
        "server.address": url.host,
        "server.port": url.port,
    }
    started = time.monotonic()
    with span("chat", about, "CLIENT", at=place) as chat:
        try:
            yield
        finally:
            if call.status == 200 and isinstance(model, str) and _MODEL_NAME.fullmatch(model):
                chat.name, about["gen_ai.request.model"] = f"chat {model}", model
            ending = about | {"error.type": _error_of(call)}
            chat.note(ending)
            MODEL_DURATION.record(time.monotonic() - started, ending)
            if call.is_billed:
                tokens = call.meter.tokens
                used = {"input": tokens.input + tokens.cached, "output": tokens.output}
                chat.note({"gen_ai.usage.cache_read.input_tokens": tokens.cached})
                for kind, count in used.items():
                    chat.note({f"gen_ai.usage.{kind}_tokens": count})
                    MODEL_TOKENS.record(count, about | {"gen_ai.token.type": kind})


def _error_of(call: Call) -> str | None:
    if call.status not in (None, 200):
        return str(call.status)
    return call.fault.kind if call.fault else None
