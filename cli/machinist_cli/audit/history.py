"""A log for a person to read: who or what was behind each input, and why each decision fell."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby

from machinist_events import schema as ev
from machinist_events import steps as results
from machinist_events.timeline import headline
from machinist_orchestrator.audit.export import Entry, Stranger
from machinist_orchestrator.audit.verify import Verified
from machinist_screening.text import one_line

_TEXT_BYTES_MAX = 2_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_TIME_MS_MAX = 250_000_000_000_000  # within what `datetime` holds


def timeline(entries: Sequence[Entry]) -> Iterator[str]:
    shown_ms = None
    for seq, entry in enumerate(entries, 1):
        at_ms = entry.event.at_ms if entry.event else shown_ms
        when = _time(at_ms) if at_ms is not None and at_ms != shown_ms else ""
        first, *more = (one_line(text, _TEXT_BYTES_MAX) for text in _told(entry.event))
        margin = f"{seq:>4}  {when:<20}  {one_line(entry.type, 40):<17}  "
        yield (margin + first).rstrip()
        yield from (" " * len(margin) + text for text in more)
        shown_ms = at_ms


def verdict(verified: Verified, *, keys_given: bool, head_given: bool) -> Iterator[str]:
    yield f"Verified: {verified.events} events, head {verified.head}"
    for key, seals in groupby(verified.seals, verified.seals.__getitem__):
        yield f"Signed by the key {key}, up to event {max(seals)}"
    for rules, release in verified.other_rules.items():
        yield (
            f"Events under rules {rules} were checked against the chain, the seals and the "
            f"invariants only. Machinist {one_line(release, 40)} can decide them again."
        )
    if not verified.other_rules:
        yield "Every decision follows from the recorded inputs."
    if not (keys_given or head_given):
        yield "Compare the key and the head with the state comment, or give --key and --head."
    elif not head_given:
        yield "Later events may have been cut off: give --head, from the state comment."


def _time(at_ms: int) -> str:
    at = _EPOCH + timedelta(milliseconds=min(max(at_ms, 0), _TIME_MS_MAX))
    return f"{at:%Y-%m-%dT%H:%M:%SZ}"


def _told(event: ev.Event | Stranger | None) -> list[str]:
    match event:
        case None:
            return [""]
        case Stranger():
            return [event.reason or ""]
        case ev.Decided():
            return [": ".join(filter(None, (headline(event), event.reason)))]
        case ev.Assigned(issue=issue, approval=approval):
            how = f", with {approval.label} (label event {approval.id})" if approval else ""
            return [
                f"{headline(event)}{how}",
                f"{issue.ref}: {issue.title}",
                f"text: {issue.body}",
                *(f"{remark.author} said: {remark.body}" for remark in event.remarks),
            ]
        case ev.StepSucceeded():
            first, *more = _result(event.result)
            return [f"{event.step}: {first}", *more, *_producer(event.provenance)]
        case ev.StepFailed():
            return [f"{event.step}: {event.fault}", *_producer(event.provenance)]
        case ev.StepLost():
            return [f"{event.step}: its worker fell silent"]
        case ev.Refused():
            return [f"the approval by {event.actor} was refused: {event.why}"]
        case ev.ApprovalNoted():
            return [f"approved again by {event.actor}"]
        case ev.TimerFired():
            return [event.timer]
        case ev.ChecksReported():
            return [_listed(f"{each.name} {each.status}" for each in event.checks)]
        case ev.Closed():
            return [_ending(event)]
        case ev.Cancelled():
            return [f"by {event.actor}"]
        case _:
            return [headline(event) or ""]


def _result(result: results.Result) -> list[str]:
    match result:
        case results.Change(head=head):
            return [f"commit {head.sha}" if head else "no change"]
        case results.Question():
            return [f"asks: {result.text}"]
        case results.Review():
            return [f"{len(result.findings)} found", *_findings(result.findings)]
        case results.Challenge():
            ruled = (f"{each.id} {each.verdict}: {each.reason}" for each in result.verdicts)
            return [f"{len(result.verdicts)} ruled on", *ruled]
        case results.Tested(trial=trial):
            ends = (f"`{run.command}` {'passed' if run.passed else 'failed'}" for run in trial.runs)
            return [_listed(ends), *_findings(result.findings)]
        case results.Gone():
            return [_ending(result)]
        case results.Pushed():
            return [f"pushed {result.sha}"]
        case results.Opened():
            return [result.pull.url]
        case _:
            return [str(result.__struct_config__.tag)]


def _ending(end: ev.Closed | results.Gone) -> str:
    return f"the {end.what} was {f'merged by {end.merged_by}' if end.merged_by else 'closed'}"


def _findings(findings: Iterable[results.Finding]) -> Iterator[str]:
    return (f"{each.id} {each.severity}: {each.title}" for each in findings)


def _producer(provenance: results.Provenance | None) -> list[str]:
    if not (provenance and provenance.executor):
        return []
    facts = {
        "by": " ".join(filter(None, (provenance.executor, provenance.version))),
        "model": provenance.model,
        "prompt": provenance.prompt,
        "tokens": provenance.tokens.total,
    }
    return [_listed(f"{name} {value}" for name, value in facts.items() if value)]


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(texts) or "none"
