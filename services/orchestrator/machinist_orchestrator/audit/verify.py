"""Whether an export is what an orchestrator wrote: chained, decided by the rules, and sealed."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from machinist_events import schema as ev
from machinist_events.chain import Tip, hash_of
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
    other_rules = frozendict({e.rules: e.release for e in events if e.rules and e.rules != RULES})
    seals: dict[int, str] = {}
    flaws = (
        _first_departure(entries, events),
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
    events: list[ev.Event | Stranger] = []
    hashes, prev = [], Tip().hash
    for seq, entry in enumerate(entries, 1):
        if (event := entry.event) is None:
            how = "is cut off: the log is incomplete" if seq == len(entries) else "was changed"
            raise MismatchError(f"Event {seq} cannot be read, so it {how}")
        if event.seq != seq:
            raise MismatchError(
                f"Event {seq} is missing or out of place: event {event.seq} stands there"
            )
        if event.prev != prev:
            if seq == 1:
                raise _mismatch(entries, 1, "does not begin a chain")
            raise _mismatch(entries, seq - 1, f"was changed: event {seq} holds another hash for it")
        events.append(event)
        hashes.append(prev := hash_of(entry.line))
    return events, hashes


def _first_departure(entries: Sequence[Entry], events: list[ev.Event | Stranger]) -> _Flaw | None:
    """Where the record differs from what our rules decide, in commits that claim those rules."""
    run: Run | None = None
    owed: list[ev.Event] = []  # what was decided on the latest input, and is yet to be seen
    rules = at_ms = 0  # of that input
    for seq, event in enumerate(events, 1):
        if owed:
            due = replace(owed.pop(0), seq=seq, at_ms=at_ms, prev=event.prev)
            if event != due and _unsigned(event) != due:
                return seq, _differs(due)
            continue
        if getattr(event, "reason", None) is None:  # an input, of this release or another
            rules, at_ms = event.rules, event.at_ms
        elif rules == RULES:
            return seq, _differs(None)
        if rules < 1:
            return seq, "is no input that an orchestrator recorded"
        if rules != RULES:
            run = past(run, entries[seq - 1])
        elif answer := _response(run, event):
            owed, run = answer[0][1:], answer[1]
        else:
            return seq, "is an input that the rules do not accept there"
    return None


def _response(
    run: Run | None, told: ev.Event | Stranger
) -> tuple[list[ev.Event], Run | None] | None:
    try:
        if not isinstance(told, (Stranger, ev.Decided)) and accepts(run, told):
            return respond(run, told, told.at_ms)
    except SENSELESS:
        pass
    return None


def _unsigned(event: ev.Event | Stranger) -> ev.Event | Stranger:
    return replace(event, key="", signature="") if isinstance(event, ev.Sealed) else event


def _differs(due: ev.Event | None) -> str:
    said = "nothing more"
    if isinstance(due, ev.Decided):
        said = f"{due.__struct_config__.tag}, because: {due.reason.rstrip('.')}"
    return f"differs from what the rules decide: {said}"


def _bad_seals(
    entries: Sequence[Entry], keys: Collection[str], good: dict[int, str]
) -> Iterator[_Flaw]:
    for seq, entry in enumerate(entries, 1):
        seal = entry.event
        if not (type(seal) is ev.Sealed or (type(seal) is Stranger and seal.type == "log.sealed")):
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
