"""The facts of the verification, as the description and the state comment both tell them."""

from collections.abc import Callable, Iterator, Sequence

from machinist_events.issue import Check
from machinist_events.steps import REVIEWERS, CommandRun, Finding, Tested
from machinist_events.story import Round, Story
from machinist_screening.markdown import Markdown, fit, render
from machinist_screening.text import cut, one_line

_BODY_BYTES_MAX = 60_000  # GitHub takes 65,536 characters
_QUOTE_BYTES = (20_000, 2_000, 500, 120, 0)
_OUTCOMES = {"struck": "strike", "passed": "passed"}
_CHECK_STATES = {"not-started": "has not run", "running": "is running"}


def within_limit(body: Callable[[int], Markdown]) -> Markdown:
    """Shorten the quotations until the body fits, so that no fact has to go."""
    for quote_bytes in _QUOTE_BYTES:
        if len((text := body(quote_bytes)).encode()) <= _BODY_BYTES_MAX:
            break
    return fit(Markdown(text.strip()), _BODY_BYTES_MAX)


def tell_rounds(story: Story, rounds: Sequence[Round], quote_bytes: int) -> Iterator[Markdown]:
    for each in rounds:
        unfinished = "under way" if each is story.round and not story.rest else "not finished"
        outcome = _OUTCOMES.get(each.outcome, unfinished)
        yield render(t"\n#### Round {each.number}, commit {each.sha[:7]:code}: {outcome}\n")
        yield from _gate(story, each, quote_bytes)
        yield from map(_check, each.checks or ())
        if story.policy.expects_checks and each.outcome == "passed" and not each.checks:
            yield render(t"- GitHub's checks have not run.")
        yield from _reviews(each)
        for finding in each.findings:
            yield _finding(each, finding, quote_bytes)


def tell_environment(story: Story) -> Iterator[Markdown]:
    if story.baseline and not story.baseline.setup_failed:
        if story.baseline.passed:
            yield render(t"- Baseline: the tests passed before this change.")
        for run in story.baseline.failures:
            yield render(t"- Baseline: {run.command:code} already failed before this change.")
    for caveat in story.caveats:
        yield render(t"- {caveat}")
    for host, key in story.refused_hosts.items():
        yield render(t"- The sandbox was refused {host:code}; {key:code} would allow it.")


def _gate(story: Story, current: Round, quote_bytes: int) -> Iterator[Markdown]:
    if current.gate is None:
        return
    for run in current.gate.trial.runs:
        yield render(t"- Gate: {run.command:code} {_ending(run)}.")
        if quote_bytes and run.excerpt and not run.passed:
            output = cut(run.excerpt, quote_bytes, keep="ends")
            yield render(t"\n<details><summary>Output</summary>{output:block}</details>\n")
    earlier = [each for each in story.rounds[: current.number - 1] if each.sha == current.sha]
    if current.gate.trial.passed and any(e.gate and not e.gate.trial.passed for e in earlier):
        yield render(t"- **The gate wavered:** it failed earlier on this very commit.")
    yield from _evidence(current.gate)


def _ending(run: CommandRun) -> str:
    if run.exit_code is None:
        return "was stopped at a limit"
    return "passed" if run.passed else f"failed with exit code {run.exit_code}"


def _evidence(gate: Tested) -> Iterator[Markdown]:
    if old := gate.old_tests:
        files, verb = ", ".join(old.paths), "pass" if old.passed else "fail"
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


def _finding(raised_in: Round, finding: Finding, quote_bytes: int) -> Markdown:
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
