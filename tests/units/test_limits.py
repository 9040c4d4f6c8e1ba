"""Whatever is legal fits one commit to the log, and every story fits GitHub's limits."""

import json
from contextlib import nullcontext
from copy import replace
from types import SimpleNamespace

import msgspec
import pytest

from machinist_agent_runner import answers
from machinist_events import schema as ev
from machinist_events.issue import Check, Remark
from machinist_events.log import MESSAGE_BYTES_MAX
from machinist_events.steps import REVIEWERS, CommandRun, Prose, Review, Trial
from machinist_events.steps import Tested as Gated
from machinist_events.worker import Order
from machinist_gate.service import Gate
from machinist_gateway.permit import Traffic
from machinist_github import shapes
from machinist_github.state_comment import read_bookmark
from machinist_intake import remarks
from machinist_intake.policy import COMMANDS_MAX, SETTINGS_BYTES_MAX
from machinist_publisher import description
from machinist_publisher.room import BODY_BYTES_MAX
from machinist_sandbox.contract import Outcome
from machinist_screening.secrets import Secrets
from tests.core.table import ISSUE, assigned, policy, raised
from tests.units.test_rendering import state_comment

DOUBLED = '"' * 5_000  # JSON escapes each of these, and we keep no character that grows more
WRITER = shapes.User("maintainer")


def size_of(events):
    return len(msgspec.json.encode(events))


def test_the_largest_answers_fit_the_log():
    table = assigned()

    def give(role, answer):
        reading = answers.Reading(role, table.play(until=role).run, Secrets([]))
        known = len(table.log)
        table.finish(role, reading.result(json.dumps(answer).encode()))
        return size_of(table.log[known:])

    finding = {"severity": "minor", "title": DOUBLED, "detail": DOUBLED, "path": DOUBLED}
    sizes = [give("planner", {"plan": DOUBLED * 5, "acceptance_criteria": [DOUBLED] * 100})]
    for reviewer in sorted(REVIEWERS):
        sizes.append(give(reviewer, {"findings": [finding] * answers.FINDINGS_MAX}))
    ids = [each.id for each in table.run.round.findings]
    verdicts = [{"id": id, "verdict": "refuted", "reason": DOUBLED} for id in ids]
    sizes.append(give("challenger", {"verdicts": verdicts}))
    assert len(table.run.round.verdicts) == 4 * answers.FINDINGS_MAX
    assert max(sizes) < MESSAGE_BYTES_MAX


async def test_three_trials_of_the_most_and_noisiest_commands_fit_the_log():
    async def run(command):
        return Outcome(
            exit_code=1,
            ended_by="exit",
            stdout=DOUBLED.encode() * 2,
            stderr=b"",
            answer=None,
            duration_s=1,
            traffic=Traffic(),
        )

    async def put(data):
        return "0" * 64

    async def for_story(story, blobs):
        return SimpleNamespace(git_dir=None)

    workspace = SimpleNamespace(image="i", setup=(), altered=(), run=run)
    gate = Gate(
        SimpleNamespace(announce=lambda *_: None, blobs=SimpleNamespace(put=put)),
        SimpleNamespace(for_story=for_story),
        SimpleNamespace(kind="host", workspace=lambda *_, **__: nullcontext(workspace)),
        Secrets([]),
        timeout_s=1,
    )
    story = assigned(test=("t" * (SETTINGS_BYTES_MAX // COMMANDS_MAX),) * COMMANDS_MAX).run
    [step] = [each for each in story.steps if each.kind == "baseline"]
    trial = (await gate.perform(Order(step, story))).trial
    assert ["bytes cut]" in each.excerpt for each in trial.runs] == [True] * COMMANDS_MAX
    assert size_of(Gated(trial, trial, trial)) < MESSAGE_BYTES_MAX * 0.9


async def hear(said):
    async def may_write(login):
        return True

    return await remarks.by_writers(SimpleNamespace(may_write=may_write), said)


def reviews(count, body):
    asked = [shapes.Review(n, "CHANGES_REQUESTED", body, f"{n:05}", WRITER) for n in range(count)]
    return remarks.in_reviews(asked, "CHANGES_REQUESTED")


@pytest.mark.parametrize(
    ("count", "body"), [(10_000, "+1"), (10, '"' * 65_536)], ids=["many", "long"]
)
async def test_the_longest_issue_with_any_number_of_comments_fits_the_log(count, body):
    heard = await hear(reviews(count, body))
    assert "left out" in heard[0].body
    assert heard[-1].id == f"review-{count - 1}"
    table = assigned()
    longest = {
        "issue": replace(ISSUE, body="𓀀" * 65_536),
        "policy": policy(test=("t" * SETTINGS_BYTES_MAX,) * 2),  # once more as a flag
        "remarks": tuple(heard),
    }
    assert size_of([replace(table.log[0], **longest), *table.log[1:]]) < MESSAGE_BYTES_MAX


async def test_a_review_that_was_left_out_is_not_news_at_every_poll():
    *earlier, latest = reviews(7, "x" * 60_000)
    assert remarks.unheard([*earlier, latest], await hear(earlier)) == [latest]
    assert remarks.unheard(earlier[:1], [Remark(id="other", author="a", body="b", at="9")])


@pytest.fixture(scope="module")
def saga():
    """Three hundred rounds, each with all that a round can hold, and then a pass."""
    table = assigned().play(until="fixer", tests=raised())
    struck, decisions = table.run.round, table.log[1:]
    table.play(scribe=Prose("@a <a" * 40, "&#" * 10_000))
    [finding] = raised(severity="minor").findings
    many = tuple(replace(finding, id=str(n), title="|" * 200) for n in range(199))
    run = CommandRun(command="|" * 400, exit_code=0)
    full = {
        "reviews": frozendict({"reviewer.style": (*many, replace(finding, severity="major"))}),
        "gate": Gated(Trial(runs=(run,) * 100)),
        "checks": (
            *(Check(name="|" * 200, status="passed") for _ in range(499)),
            Check(name="slow", status="not-started"),
        ),
    }
    table.run = replace(
        table.run,
        earlier_rounds=tuple(replace(struck, number=n, **full) for n in range(1, 301)),
        round=replace(table.run.round, number=301, **full),
        refused_hosts=frozendict.fromkeys((f"{n}.test" for n in range(5_000)), "allow_hosts"),
    )
    table.log[1:1] = [each for each in decisions if isinstance(each, ev.Decided)] * 300
    return table


def test_after_very_many_rounds_the_outcome_and_the_latest_round_are_still_told(saga):
    comment, described = state_comment(saga), description.body(saga.run)
    for body in (comment, described):
        assert len(body.encode()) <= BODY_BYTES_MAX
        assert "The rest was cut" not in body
        assert "Earlier rounds, left out for size and kept in the event log: 300." in body
        for words in ("Round 301", "`slow` has not run", "major", "More findings, left out"):
            assert words in body
    assert read_bookmark(shapes.Comment(1, body=comment)).pull_request == 2
    for words in ("Earlier decisions, left out", "| ready for review |", "sealed by the key"):
        assert words in comment
    assert "Closes #1" in described
    assert "### Cost" in described


def test_a_title_is_never_too_long_and_never_empty(saga):
    assert len(description.title(saga.run, is_draft=False)) <= 256
    story = replace(assigned().run, issue=replace(ISSUE, title=""))
    assert description.title(story, is_draft=False) == "[WIP] Issue 1"


def test_a_round_with_too_many_findings_lists_its_blocker_first():
    [blocker] = raised().findings
    minor = [replace(blocker, id=str(n), severity="minor", title="|" * 200) for n in range(50)]
    table = assigned().play(until="fixer", correctness=Review(tuple(minor)), tests=raised())
    body = description.body(table.run)
    assert "(tests, blocker, **confirmed**)" in body
    assert "More findings, left out" in body
