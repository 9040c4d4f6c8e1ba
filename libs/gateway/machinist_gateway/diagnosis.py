"""What a failed model call means for the run: wait, try again, or fetch a person."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime

from machinist_config.values import Duration
from machinist_events.faults import Fault
from machinist_gateway.permit import Upstream, url_variable

PAUSE_DEFAULT_S = 30
PAUSE_MAX_S = 24 * 3600

# Matched at the start of a field only: further on, a message may quote the agent's own request.
_NO_CREDIT = re.compile(r"insufficient_quota|billing_|Your credit balance")
_LIMIT = re.compile(r"rate_limit|usage_limit|You have reached your .{0,40}usage limit")
_EPOCH_MIN_S = 1_000_000_000  # a larger number is a time, not a delay


def diagnose(
    upstream: Upstream, status: int, headers: Mapping[str, str], error: object, now_s: float
) -> Fault:
    """`error` is the vendor's error object, and header names are in lower case."""
    key = upstream.key_variable
    if status == 401:
        # Without the vendor's words, which quote a part of the key.
        cause = f"The model endpoint rejected the key in {key} (401)."
        return Fault("permanent", cause, f"Set {key} to a valid key.")
    fields = error if isinstance(error, dict) else {"message": error}
    labels = [str(fields.get(name)) for name in ("type", "code", "message")]
    said = " ".join(str(fields.get("message") or "no reason given")[:300].split())
    cause = f"The model endpoint answered {status}: {said}"
    if status == 200:
        cause = f"The model's reply broke off with an error: {said}"
    if status == 402 or any(map(_NO_CREDIT.match, labels)):
        return Fault("permanent", cause, f"Add credit to the account, or set {key} to another.")
    if status == 403:
        return Fault("permanent", cause, f"Set {key} to a key that may use this model.")
    if status == 429 or any(map(_LIMIT.match, labels)):
        remedy = "The work goes on when the limit resets."
        return Fault("limit", cause, remedy, _pause_s(headers, now_s))
    if status == 404 or 300 <= status < 400:
        remedy = f"Check the model's name and {url_variable(upstream.vendor)}."
        return Fault("permanent", cause, remedy)
    return Fault("transient", cause, _outage_remedy(upstream))


def outage(upstream: Upstream, what: str) -> Fault:
    return Fault("transient", f"The model endpoint {what}.", _outage_remedy(upstream))


def untrusted(upstream: Upstream) -> Fault:
    cause = "The model endpoint's certificate is not trusted."
    remedy = f"Check {url_variable(upstream.vendor)}, or name its authority in gateway.ca_file."
    return Fault("permanent", cause, remedy)


def _outage_remedy(upstream: Upstream) -> str:
    return f"If this lasts, check the vendor's status and {url_variable(upstream.vendor)}."


def _pause_s(headers: Mapping[str, str], now_s: float) -> float:
    resets = [name for name in headers if "ratelimit" in name and "reset" in name]
    spent = [name for name in resets if headers.get(name.replace("reset", "remaining")) == "0"]
    unified = ["anthropic-ratelimit-unified-reset"]
    for names, pick in ((["retry-after"], max), (spent, max), (unified, max), (resets, min)):
        waits = [_wait_s(headers[name], now_s) for name in names if name in headers]
        if known := [wait for wait in waits if wait is not None]:
            return min(max(1, pick(known)), PAUSE_MAX_S)
    return PAUSE_DEFAULT_S


def _wait_s(text: str, now_s: float) -> float | None:
    """Vendors write seconds, Unix times, durations, and dates in two formats."""
    with suppress(ValueError):
        return number - now_s if (number := float(text)) > _EPOCH_MIN_S else number
    with suppress(ValueError):
        return float(Duration.parse(text))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError):
            return parse(text).timestamp() - now_s
    return None
