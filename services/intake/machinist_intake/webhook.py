"""GitHub's webhooks. A signed delivery says where to look, and nothing in it is believed."""

import hashlib
import hmac
import re
from urllib.parse import parse_qs

import msgspec
from fastapi import APIRouter, HTTPException, Request
from msgspec import Struct

from machinist_events.issue import IssueRef
from machinist_intake.service import Intake

PATH = "/webhooks/github"
BODY_BYTES_MAX = 25 * 1024 * 1024  # GitHub sends nothing larger
_FULL_NAME = re.compile(r"[\w-]+/[\w.-]+", re.ASCII)
_SIGNATURE = re.compile(r"sha256=[0-9a-fA-F]{64}")
_ABOUT_LABELS = ("labeled", "opened", "reopened", "transferred")
_ABOUT_CHECKS = ("check_run", "check_suite", "status", "workflow_run")


class _Part(Struct):
    """The few fields that we read from any object of a payload."""

    number: int = 0
    name: str = ""
    full_name: str = ""


class _Payload(Struct):
    action: str = ""
    repository: _Part | None = None
    issue: _Part | None = None
    pull_request: _Part | None = None
    label: _Part | None = None


def routes(intake: Intake, secret: str) -> APIRouter:
    router = APIRouter(tags=["GitHub"])

    @router.post(PATH, status_code=202, summary="Receive a webhook, as JSON or as a form")
    async def receive(request: Request) -> dict[str, str]:
        if not secret:
            raise HTTPException(404, "Webhooks are off. Set MACHINIST_WEBHOOK_SECRET.")
        signature = request.headers.get("x-hub-signature-256", "")
        if not (
            _SIGNATURE.fullmatch(signature) and _signs(signature, await request.body(), secret)
        ):
            raise HTTPException(401, "The signature is wrong. Give GitHub the same secret.")
        event, payload = request.headers.get("x-github-event", ""), _decode(await request.body())
        return {"result": "noted" if await _dispatch(intake, event, payload) else "ignored"}

    return router


def _signs(signature: str, body: bytes, secret: str) -> bool:
    expected = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(signature.lower(), f"sha256={expected}")


def _decode(body: bytes) -> _Payload:
    try:
        if body.startswith(b"payload="):
            body = parse_qs(body.decode(), max_num_fields=10)["payload"][0].encode()
        return msgspec.json.decode(body, type=_Payload)
    except (ValueError, KeyError, RecursionError) as error:
        raise HTTPException(400, f"The body is not a webhook's payload: {error}") from error


async def _dispatch(intake: Intake, event: str, payload: _Payload) -> bool:
    name = payload.repository.full_name.lower() if payload.repository else ""
    if not _FULL_NAME.fullmatch(name):
        return False
    number = payload.issue.number if payload.issue else 0
    if event == "issues" and payload.action in _ABOUT_LABELS:
        label = payload.label.name.casefold() if payload.label else None
        triggers = [each for each in intake.triggers if label in (None, each.label.casefold())]
        if not (number > 0 and triggers and intake.covers(name)):
            return False
        for trigger in triggers:
            intake.look_at(IssueRef(name, number), trigger)
        return True
    pull = f"/{payload.pull_request.number}" if payload.pull_request else None
    concerned = [
        issue
        for issue, status in (await intake.open_jobs()).items()
        if issue.repository == name
        and (
            (event == "issues" and issue.number == number and not status.resting)
            or (event in _ABOUT_CHECKS and status.is_under_way)
            or (pull and status.pull_request_open and str(status.pull_request).endswith(pull))
        )
    ]
    for issue in concerned:
        intake.look_at(issue)
    return bool(concerned)
