"""Deletes pods that nobody owns any more. A pod shows that itself, so replicas need not agree.

Its helper container exits cleanly only when the lifeline closes or falls silent. A pod that never
got that far is abandoned once the time that its owner allowed for a start is over.
"""

import asyncio
import time
from contextlib import suppress
from datetime import datetime

from machinist_events.faults import FaultError
from machinist_sandbox.kubernetes import causes
from machinist_sandbox.kubernetes.api import Api
from machinist_sandbox.kubernetes.manifest import HELPER, PATIENCE, Json

_INTERVAL_S = 30


async def collect(api: Api) -> None:
    for pod in await api.ours():
        if is_orphan(pod, time.time()):
            await api.delete(pod["metadata"]["name"])


async def keep_collecting(api: Api) -> None:
    while True:
        await asyncio.sleep(_INTERVAL_S)
        with suppress(FaultError):
            await collect(api)


def is_orphan(pod: Json, now_s: float) -> bool:
    patience_s = pod["metadata"].get("annotations", {}).get(PATIENCE, "")
    helper = causes.containers(pod).get(HELPER, {})
    if not patience_s.isdecimal() or causes.is_running(helper):
        return False
    created = datetime.fromisoformat(str(pod["metadata"]["creationTimestamp"]))
    has_ended = causes.last_end(helper).get("exitCode") == 0
    return has_ended or now_s > created.timestamp() + int(patience_s)
