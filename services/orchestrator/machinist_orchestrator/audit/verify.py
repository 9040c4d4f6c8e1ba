"""Whether an export is what an orchestrator wrote: chained, decided by the rules, and sealed."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, zip_longest

from msgspec import Struct
from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.chain import Tip
from machinist_events.seal import fingerprint, is_signed
from machinist_orchestrator.audit.export import SENSELESS, Entry, Stranger, past
from machinist_orchestrator.audit.invariants import first_breach
from machinist_orchestrator.core.admit import accepts
from machinist_orchestrator.core.decide import respond
from machinist_orchestrator.core.state import RULES, Run

type _Flaw = tuple[int, str]  # an event's number, and what is wrong with it


class MismatchError(Exception):
    pass


class Verified(Struct, frozen=True):
    events: int
    head: str
    seals: frozendict[int, str]  # an event's number: the fingerprint of its key
    other_rules: frozendict[int, str]  # a version that is not ours: a release that has it


def verify(
    entries: Sequence[Entry], *, keys: Collection[str] = (), head: str | None = None
) -> Verified:
    """`keys` are fingerprints, and `head` is a hash or its start. Raises `MismatchError`."""
    events, hashes = check_chain(entries)
    other_rules = frozendict((e.rules, e.release) for e in events if e.rules not in (0, RULES))
    seals: dict[int, str] = {}
    flaws = (
        next(_departures(entries, events), None),
        # Under our own rules, deciding again has shown all of that.
        first_breach(entry.line for entry in entries) if other_rules else None,
        next(_bad_seals(entries, keys, seals), None),
    )
    if flaw := min(filter(None, flaws), default=None):
        raise _mismatch(entries, *flaw)
    if len(entries) not in seals:
        why = f"its last event, {len(entries)}, is no seal" if entries else "it is empty"
        raise MismatchError(f"The log is incomplete or still running: {why}")
    if head is not None and not hashes[-1].startswith(head):
        raise MismatchError(_other_head(hashes, head))
    return Verified(len(entries), hashes[-1], frozendict(seals), other_rules)


def check_chain(entries: Sequence[Entry]) -> tuple[list[ev.Event | Stranger], list[str]]:
    """The events, and the hash of each."""
    tip, events, hashes = Tip(), [], []
    for entry in entries:
        event, seq = entry.event, tip.seq + 1
        if event is None:
            how = "is cut off: the log is incomplete" if seq == len(entries) else "was changed"
            raise MismatchError(f"Event {seq} cannot be read, so it {how}")
        if event.seq != seq:
            raise MismatchError(
                f"Event {seq} is missing or out of place: event {event.seq} stands there"
            )
        if event.prev != tip.hash:
            if seq == 1:
                raise _mismatch(entries, 1, "does not begin a chain")
            raise _mismatch(entries, tip.seq, f"was changed: event {seq} holds another hash for it")
        tip = tip.after(entry.line)
        events.append(event)
        hashes.append(tip.hash)
    return events, hashes


def _departures(entries: Sequence[Entry], events: list[ev.Event | Stranger]) -> Iterator[_Flaw]:
    """Where the record differs from what our rules decide, in commits that claim those rules."""
    run: Run | None = None
    starts = [at for at, event in enumerate(events) if at == 0 or _is_input(event)]
    for start, end in pairwise([*starts, len(events)]):
        told = events[start]
        if not _is_input(told) or told.rules < 1:
            yield start + 1, "is no input that an orchestrator recorded"
        elif told.rules != RULES:
            for entry in entries[start:end]:
                run = past(run, entry)
        elif (answer := _response(run, told)) is None:
            yield start + 1, "is an input that the rules do not accept there"
        else:
            (_, *decided), run = answer
            pairs = zip_longest(events[start + 1 : end], decided)
            for seq, (recorded, due) in enumerate(pairs, start + 2):
                if seq <= len(events) and not _is_same(recorded, due, told.at_ms):
                    yield seq, f"differs from what the rules decide: {_said(due)}"


def _response(
    run: Run | None, told: ev.Event | Stranger
) -> tuple[list[ev.Event], Run | None] | None:
    with suppress(*SENSELESS):
        if not isinstance(told, Stranger | ev.Decided) and accepts(run, told):
            return respond(run, told, told.at_ms)
    return None


def _is_input(event: ev.Event | Stranger) -> bool:
    return (
        event.reason is None if isinstance(event, Stranger) else not isinstance(event, ev.Decided)
    )


def _is_same(recorded: ev.Event | Stranger | None, due: ev.Event | None, at_ms: int) -> bool:
    if recorded is None or due is None:
        return False
    if isinstance(recorded, ev.Sealed):
        recorded = replace(recorded, key="", signature="")
    return recorded == replace(due, seq=recorded.seq, at_ms=at_ms, prev=recorded.prev)


def _said(due: ev.Event | None) -> str:
    if not isinstance(due, ev.Decided):
        return "nothing more"
    return f"{due.__struct_config__.tag}, because: {due.reason.rstrip('.')}"


def _bad_seals(
    entries: Sequence[Entry], keys: Collection[str], good: dict[int, str]
) -> Iterator[_Flaw]:
    for seq, entry in enumerate(entries, 1):
        if not (
            isinstance(seal := entry.event, ev.Sealed | Stranger) and entry.type == "log.sealed"
        ):
            continue
        if not is_signed(entry.line, seal.key):
            yield seq, "has a false signature, so it or an event before it was forged"
        elif keys and fingerprint(seal.key) not in keys:
            yield seq, f"was signed by the key {fingerprint(seal.key)}, which was not given"
        else:
            good[seq] = fingerprint(seal.key)


def _other_head(hashes: list[str], head: str) -> str:
    for seq, each in enumerate(hashes, 1):
        if each.startswith(head):
            return f"The given head is that of event {seq}, and the log goes on to {len(hashes)}"
    return f"The log was cut back or replaced: it ends in {hashes[-1]}, not in the given head"


def _mismatch(entries: Sequence[Entry], seq: int, what: str) -> MismatchError:
    return MismatchError(f"Event {seq} ({entries[seq - 1].type}) {what}")
