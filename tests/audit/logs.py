"""Logs to verify, and a forger's tools."""

import hashlib
import json

from machinist_events import chain
from machinist_events import schema as ev
from machinist_orchestrator.audit.export import entries_of
from machinist_orchestrator.audit.verify import verify
from tests.core.table import KEY, assigned, raised


def repaired_and_merged():
    table = assigned()
    table.now_ms = 1_800_000_000_000
    table.fail("planner")
    table.wake()
    table.play(until="fixer", tests=raised()).play()
    table.tell(ev.Closed(what="pull request", merged_by="maintainer"))
    return table


def planned(provenance):
    """Cancelled after one step, which names these blobs."""
    table = assigned()
    result = table.usual("planner")
    table.tell(ev.StepSucceeded(**table.report("planner"), result=result, provenance=provenance))
    table.tell(ev.Cancelled(actor="maintainer"))
    return table


async def damaged_blob(bus):
    digest = "d" * 64
    await bus.client.jetstream().publish(f"machinist.blob.{digest}.0", b"junk")
    return digest


def stored(table, key=KEY):
    data, tip, at_ms = b"", chain.Tip(), 0
    for event in table.log:
        at_ms = at_ms if isinstance(event, ev.Decided) else event.at_ms
        line, tip = chain.extend(tip, [event], at_ms, key)
        data += line
    return data


def verified(data, **trusted):
    return verify(entries_of(data), **trusted)


def events_of(data):
    return [json.loads(line) for line in data.splitlines()]


def rechained(events, key=None):
    """With every hash made again. With a key, every seal too."""
    data, prev = b"", "0" * 64
    for seq, event in enumerate(events, 1):
        event = event | {"seq": seq, "prev": prev}
        is_sealed = key and event["type"] == "log.sealed"
        if is_sealed:
            event = {k: v for k, v in event.items() if k != "signature"} | {"key": key.public}
        line = json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode()
        line = key.sign(line) if is_sealed else line
        data, prev = data + line + b"\n", hashlib.sha256(line).hexdigest()
    return data
