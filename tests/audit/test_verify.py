import hashlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from machinist_cli.audit.history import timeline
from machinist_events import schema as ev
from machinist_events.issue import Approval
from machinist_events.seal import SealKey, fingerprint
from machinist_orchestrator.audit.export import entries_of, state_after
from machinist_orchestrator.audit.verify import MismatchError
from machinist_orchestrator.core.decide import respond
from tests.audit.logs import events_of, rechained, repaired_and_merged, stored, verified
from tests.core.table import KEY, Table

TABLE = repaired_and_merged()
LOG = stored(TABLE)
LINES = LOG.splitlines()
HEAD = hashlib.sha256(LINES[-1]).hexdigest()
OURS, FORGERS = fingerprint(KEY.public), SealKey.generate()


def where(events, type, **fields):
    return next(at for at, e in enumerate(events) if e["type"] == type and e | fields == e)


def mismatch(data, **trusted):
    with pytest.raises(MismatchError) as raised:
        verified(data, **trusted)
    return str(raised.value)


def test_a_true_log_verifies_and_names_its_key():
    found = verified(LOG, keys={OURS}, head=HEAD[:12])
    assert (found.head, list(found.seals.values()), found.other_rules) == (HEAD, [OURS] * 2, {})
    assert rechained(events_of(LOG), KEY) == LOG, "the forger's tools change nothing by themselves"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_was_saved_again_verifies(encoding):
    assert (
        verified(("\r\n" + LOG.decode().replace("\n", "\r\n \r\n")).encode(encoding)).head == HEAD
    )
    assert verified(LOG.rstrip()).head == HEAD


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_other_line_ends_change_nothing(line_end):
    assert verified(line_end.join(LINES)).head == HEAD


def test_every_edit_removal_swap_and_cut_fails_and_names_the_event():
    for at, line in enumerate(LINES):
        before, after, named = LINES[:at], LINES[at + 1 :], f"Event {at + 1} "
        edited = line.replace(b'"seq"', b' "seq"')
        assert mismatch(b"\n".join([*before, edited, *after])).startswith(named)
        if after:
            assert mismatch(b"\n".join(before + after)).startswith(named)
            assert mismatch(b"\n".join([*before, after[0], line, *after[1:]])).startswith(named)
        assert "incomplete" in mismatch(b"\n".join([*before, line[:-1]]))
        if not (before and b'"log.sealed"' in before[-1]):
            assert "incomplete or still running" in mismatch(b"\n".join(before))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(0, len(LOG) - 2), st.binary(max_size=3).filter(lambda b: b.strip() == b))
def test_no_changed_byte_passes_or_crashes_the_reader(at, new):
    changed = LOG[:at] + new + LOG[at + 1 :]
    entries = entries_of(changed)
    assert len(list(timeline(entries))) >= len(entries)
    state_after(entries)
    if changed != LOG:
        mismatch(changed)


def test_a_forged_decision_is_named_though_the_chain_and_the_seals_were_made_again():
    events = events_of(LOG)
    at = where(events, "round.struck")
    events[at]["type"] = "round.passed"
    assert re.match(rf"Event {at + 1} .* round.struck", mismatch(rechained(events, FORGERS)))


def test_a_result_that_nobody_asked_for_is_named():
    events = events_of(LOG)
    at = where(events, "step.succeeded")
    events.insert(at + 1, events[at])
    assert re.match(rf"Event {at + 2} ", mismatch(rechained(events, FORGERS)))


def test_a_value_that_the_rules_cannot_work_with_is_named():
    events = events_of(LOG)
    at = where(events, "step.failed")
    events[at]["fault"] |= {"kind": "limit", "pause_s": 1e308}
    assert re.match(rf"Event {at + 1} .* do not accept", mismatch(rechained(events, FORGERS)))


def test_a_forged_input_needs_a_forgers_key_and_that_is_caught():
    events = events_of(LOG)
    events[0]["actor"] = "somebody else"
    assert "false signature" in mismatch(rechained(events))
    forged = rechained(events, FORGERS)
    assert set(verified(forged).seals.values()) == {fingerprint(FORGERS.public)}
    assert "which was not given" in mismatch(forged, keys={OURS})
    assert "cut back or replaced" in mismatch(forged, head=HEAD)


@pytest.mark.parametrize(
    "key",
    [
        "",
        "not base64 \N{SNOWMAN}",
        KEY.public[:-8],
        KEY.public[16:],
        KEY.public.replace("K2Vw", "K2Vu", 1),  # the same 32 bytes, called an X25519 key
    ],
    ids=["empty", "no base64", "short", "bare", "of another kind"],
)
def test_a_seal_counts_only_with_a_whole_ed25519_key(key):
    last = KEY.sign(LINES[-1].partition(b',"key"')[0] + b',"key":"%s"}' % key.encode())
    assert "false signature" in mismatch(b"\n".join([*LINES[:-1], last]))


def test_the_head_catches_a_cut_to_an_earlier_seal_and_an_addition():
    earlier = b"\n".join(LINES[: where(events_of(LOG), "log.sealed") + 1])
    assert "cut back" in mismatch(earlier, keys={OURS}, head=HEAD)
    assert "goes on" in mismatch(LOG, head=verified(earlier).head)


def test_after_a_rotation_both_keys_are_needed():
    new = SealKey.generate()
    last = new.sign(LINES[-1].partition(b',"key"')[0] + b',"key":"%s"}' % new.public.encode())
    rotated = b"\n".join([*LINES[:-1], last])
    assert verified(rotated, keys={OURS, fingerprint(new.public)}).events == len(LINES)
    assert OURS in mismatch(rotated, keys={fingerprint(new.public)})


def test_a_log_of_refusals_is_sealed_too():
    table = Table()
    refused = ev.Refused(actor="triager", approval=Approval("1", "label"), why="No write access.")
    table.log, _ = respond(None, refused, 1)
    assert verified(stored(table)).events == 2


def under_later_rules():
    """Other reasons, a field and a decision that this release has never heard of."""
    events = [
        e | ({"reason": "New words."} if "reason" in e else {"rules": 99, "release": "9.0", "x": 1})
        for e in events_of(LOG)
    ]
    events.insert(3, {"type": "budget.set", "seq": 0, "at_ms": 1, "prev": "", "reason": "New."})
    return events


def test_a_log_under_other_rules_opens_and_names_its_release():
    data = rechained(under_later_rules(), KEY)
    assert verified(data).other_rules == {99: "9.0"}
    run = state_after(entries_of(data))
    assert (run.phase, run.repairs) == ("ready-for-review", 1)


def last_result(events, kind):
    return [e for e in events if e["type"] == "step.succeeded" and e["step"].endswith(kind)][-1]


@pytest.mark.parametrize(
    ("forge", "breach"),
    [
        (lambda es: es.remove(last_result(es, "security")), "no result from reviewer.security"),
        (
            lambda es: last_result(es, "gate")["result"]["trial"]["runs"][0].update(exit_code=1),
            "tests did not pass",
        ),
        (
            lambda es: last_result(es, "style")["result"].update(
                findings=[{"severity": "blocker"}]
            ),
            "a blocker stands",
        ),
        (lambda es: es[where(es, "allowance.granted")].update(repairs_max=0), "beyond those"),
        (lambda es: es.insert(9, es[where(es, "allowance.granted")]), "nobody assigned"),
        (lambda es: last_result(es, "scribe").update(attempt=2), "was not open"),
    ],
)
def test_other_rules_are_no_way_round_the_invariants(forge, breach):
    forge(events := under_later_rules())
    assert breach in mismatch(rechained(events, FORGERS))
