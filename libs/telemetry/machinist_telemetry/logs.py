"""A log record as one line of JSON, with the trace that it belongs to."""

import json
import logging
from datetime import UTC, datetime
from typing import override

from machinist_telemetry.context import current_scope


class JsonLines(logging.Formatter):
    @override
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if scope := current_scope():
            line["service"] = scope.service
            if anchor := scope.anchor:
                line |= {"trace_id": anchor.trace_id, "span_id": anchor.span_id}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)
