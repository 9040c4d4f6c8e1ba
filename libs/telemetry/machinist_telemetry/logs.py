"""A log record as one line of JSON, with the trace that it belongs to.

A line that leaves the machine holds only words from our own source, and values of named types.
"""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import override

from machinist_telemetry.context import current_scope

_PLAIN_SPOKEN = ("machinist", "opentelemetry")  # other loggers put values into the message itself


class JsonLines(logging.Formatter):
    @override
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": self._message(record),
        }
        if scope := current_scope():
            line["service"] = scope.service
            if anchor := scope.anchor:
                line |= {"trace_id": anchor.trace_id, "span_id": anchor.span_id}
        if record.exc_info and (error := record.exc_info[1]):
            line["exception"] = self._exception(error)
        return json.dumps(line)

    def _message(self, record: logging.LogRecord) -> str:
        detail = getattr(record, "detail", "")
        return f"{record.getMessage()} {detail}" if detail else record.getMessage()

    def _exception(self, error: BaseException) -> str:
        return "".join(traceback.format_exception(error)).rstrip()


class DiscreetJsonLines(JsonLines):
    """For a collector of logs. Any value that is not of a `harmless` type shows as its type."""

    def __init__(self, *harmless: type) -> None:
        super().__init__()
        self._harmless = (int, float, *harmless)

    @override
    def _message(self, record: logging.LogRecord) -> str:
        if not (record.name.startswith(_PLAIN_SPOKEN) and isinstance(record.msg, str)):
            return f"reported at {record.filename}:{record.lineno}; the text is in machinist.log"
        if not (record.args and isinstance(record.args, tuple)):
            return record.msg
        return record.msg % tuple(
            each if isinstance(each, self._harmless) else f"<{type(each).__name__}>"
            for each in record.args
        )

    @override
    def _exception(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        frames = traceback.format_tb(error.__traceback__)
        return "".join([*frames, type(error).__name__])
