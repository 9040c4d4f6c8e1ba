"""What an error means in HTTP: the same status and words, in JSON or on a page."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from machinist_events.blobs import MissingBlobError
from machinist_events.faults import FaultError, NoRecordError
from machinist_events.log import DamagedLogError
from machinist_events.outages import OUTAGES

FORESEEN = (HTTPException, FaultError, RequestValidationError, *OUTAGES)


def explain(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case NoRecordError() | MissingBlobError():
            return 404, str(error)
        case DamagedLogError():
            return 500, str(error)
        case FaultError(fault=fault):
            return 400 if fault.kind == "permanent" else 503, str(error)
        case RequestValidationError():
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            return 400, " ".join(faults)
    return 503, "NATS does not answer. Try again."
