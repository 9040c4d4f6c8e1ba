"""The facts of the verification, as the description and the state comment both tell them."""

from collections.abc import Iterator, Sequence
from functools import partial

from machinist_events.issue import Check
from machinist_events.steps import REVIEWERS, CommandRun, Finding, Tested
from machinist_events.story import Round, Story
from machinist_publisher.room import Room, left_out
from machinist_screening.markdown import Markdown, render
from machinist_screening.text import cut, one_line

_OUTCOMES = {"struck": "strike", "passed": "passed"}
_CHECK_STATES = {"not-started": "has not run", "running": "is running"}
_GRAVEST_FIRST = ("blocker", "major", "minor")


def tell_rounds(story: Story, rounds: Sequence[Round], room: Room) -> Iterator[Markdown]:
    yield from left_out(len(rounds) - room.rounds, "Earlier rounds")
    for each in rounds[-room.rounds :]:
        unfinished = "under way" if each is story.round and not story.rest else "not finished"
        outcome = _OUTCOMES.get(each.outcome, unfinished)
        yield render(t"\n#### Round {each.number}, commit {each.sha[:7]:code}: {outcome}\n")
        yield from _gate(story, each, room)
        checks = sorted(each.checks or (), key=lambda check: check.status == "passed")
        yield from room.listed(checks, _check, "checks")
        if story.policy.expects_checks and each.outcome == "passed" and not each.checks:
            yield render(t"- GitHub's checks have not run.")
        yield from _reviews(each)
        findings = sorted(each.findings, key=lambda one: _GRAVEST_FIRST.index(one.severity))
        yield from room.listed(findings, partial(_finding, each, room.quote_bytes), "findings")


def tell_environment(story: Story, room: Room) -> Iterator[Markdown]:
    def failure(run: CommandRun) -> Markdown:
        command = room.line(run.command)
        return render(t"- Baseline: {command:code} already failed before this change.")

    def refusal(host: str) -> Markdown:
        key = story.refused_hosts[host]
        return render(t"- The sandbox was refused {host:code}; {key:code} would allow it.")

    if story.baseline and not story.baseline.setup_failed:
        if story.baseline.passed:
            yield render(t"- Baseline: the tests passed before this change.")
        yield from room.listed(story.baseline.failures, failure, "failures of the baseline")
    for caveat in story.caveats:
        yield render(t"- {caveat}")
    yield from room.listed(list(story.refused_hosts), refusal, "refused hosts")


def _gate(story: Story, current: Round, room: Room) -> Iterator[Markdown]:
    if current.gate is None:
        return
    runs = sorted(current.gate.trial.runs, key=lambda run: run.passed)
    yield from room.listed(runs, partial(_run, room), "test commands")
    earlier = [each for each in story.rounds[: current.number - 1] if each.sha == current.sha]
    if current.gate.trial.passed and any(e.gate and not e.gate.trial.passed for e in earlier):
        yield render(t"- **The gate wavered:** it failed earlier on this very commit.")
    yield from _evidence(current.gate, room)


def _run(room: Room, run: CommandRun) -> Markdown:
    told = render(t"- Gate: {room.line(run.command):code} {_ending(run)}.")
    if run.passed or not (room.quote_bytes and run.excerpt):
        return told
    output = cut(run.excerpt, room.quote_bytes, keep="ends")
    return render(t"{told}\n\n<details><summary>Output</summary>{output:block}</details>\n")


def _ending(run: CommandRun) -> str:
    if run.exit_code is None:
        return "was stopped at a limit"
    return "passed" if run.passed else f"failed with exit code {run.exit_code}"


def _evidence(gate: Tested, room: Room) -> Iterator[Markdown]:
    if old := gate.old_tests:
        files, verb = room.line(", ".join(old.paths)), "pass" if old.passed else "fail"
        yield render(
            t"- Old tests on the new code: they {verb} with {files:code} as at the base commit."
        )
    if new := gate.new_tests:
        if new.setup_failed:
            found = "they could not be set up there"
        elif new.passed:
            found = "they pass there too, so they do not show the change"
        else:
            found = "they fail there, so they depend on the change"
        yield render(t"- New tests on the old code: {found}.")


def _check(check: Check) -> Markdown:
    state = _CHECK_STATES.get(check.status, check.status)
    if check.status == "failed" and check.fails_on_base:
        state = "failed, as it does on the base"
    return render(t"- GitHub check: {check.name:code} {state}.")


def _reviews(current: Round) -> Iterator[Markdown]:
    counts = [
        f"{reviewer.removeprefix('reviewer.')} {len(current.reviews[reviewer])}"
        for reviewer in REVIEWERS
        if reviewer in current.reviews
    ]
    if counts:
        yield render(t"- Findings by reviewer: {', '.join(counts)}.")


def _finding(raised_in: Round, quote_bytes: int, finding: Finding) -> Markdown:
    verdict = raised_in.verdict_on(finding)
    unanswered = "not challenged" if raised_in.verdicts is None else "unanswered, so it stands"
    ruling = verdict.verdict if verdict else unanswered
    place = f"{finding.path}:{finding.line}" if finding.line else finding.path
    at = render(t" at {place:code}" if finding.path else t"")
    source = finding.raised_by.removeprefix("reviewer.")
    heading = render(t"\n**{finding.title}** ({source}, {finding.severity}, **{ruling}**){at}\n")
    if not quote_bytes:
        return heading
    reason = one_line(verdict.reason, quote_bytes) if verdict else ""
    challenge = render(t"Challenger: {reason}\n" if reason else t"")
    return render(t"{heading}{cut(finding.detail, quote_bytes):quote}{challenge}")
