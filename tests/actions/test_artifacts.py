"""Which artifacts are believed, and what comes back out of one."""

import hashlib

import pytest

from machinist_cli.actions.artifacts import newest_archive
from machinist_cli.home import Home
from machinist_cli.onboarding.workflow import FILE
from machinist_config import settings
from machinist_events import chain
from machinist_events import schema as ev
from machinist_events.issue import Bookmark, Issue, IssueRef, Revision
from machinist_events.policy import Environment, Policy
from machinist_events.steps import Change
from machinist_github import state_comment
from machinist_github.session import open_github
from tests.actions.runner import upload
from tests.core.table import KEY

BUNDLE = b"a commit"
DIGEST = hashlib.sha256(BUNDLE).hexdigest()


def commits(scene, number=1):
    issue = Issue(
        repository=scene.repo.full_name, number=number, url="", clone_url="", title="", body=""
    )
    assigned = ev.Assigned(
        run_id="run_1",
        actor="maintainer",
        issue=issue,
        base_branch="main",
        base_sha="a" * 40,
        policy=Policy(environment=Environment(image="python"), test=("true",)),
    )
    asked = ev.StepRequested(reason="It is new.", step="1", kind="implementer", attempt=1)
    built = Change("Built.", Revision("b" * 40, "a" * 40, DIGEST))
    first, tip = chain.extend(chain.Tip(), [assigned, asked], 1, KEY)
    second, _ = chain.extend(tip, [ev.StepSucceeded(step="1", attempt=1, result=built)], 1, KEY)
    return [first, second]


def files(*parts):
    return {"events.jsonl": b"".join(parts), f"{DIGEST}.bundle": BUNDLE}


def quote(scene, commit):
    head = hashlib.sha256(commit.splitlines()[-1]).hexdigest()
    bookmark = Bookmark(branch=None, pull_request=None, repairs=0, log_head=head)
    scene.issue.comment(state_comment.header(bookmark), by=scene.github.login)


async def newest(scene):
    config = settings.GitHub(api_url=scene.github.api_url)
    async with open_github(config, "read", print, token=scene.github.token) as github:
        return await newest_archive(github, IssueRef(scene.repo.full_name, 1), FILE)


async def test_a_log_comes_back_byte_for_byte_in_its_own_commits(scene):
    made, issue = commits(scene), IssueRef(scene.repo.full_name, 1)
    quote(scene, made[0])
    upload(scene, files(made[0]))
    upload(scene, files(*made))
    async with Home(scene.home, settings.Settings()).bus(issue) as bus:
        await (await newest(scene)).restore(bus, issue)
        page = await bus.log.read(issue)
        assert (page.stored, page.end.stream_seq) == (b"".join(made), len(made))
        assert await bus.blobs.get(DIGEST) == BUNDLE


async def test_an_artifact_of_any_other_origin_is_passed_over(scene):
    made = commits(scene)
    upload(scene, files(made[0]))
    upload(scene, files(*made), from_fork=True)
    upload(scene, files(*made), branch="machinist/issue-1")
    upload(scene, files(*made), event="pull_request_target")
    upload(scene, files(*made), path=".github/workflows/ci.yml")
    assert (await newest(scene)).stored == made[0]


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda scene, made: files(made[0]), "does not reach the event"),
        (lambda scene, made: files(*commits(scene, number=2)), "holds no work on"),
        (lambda scene, made: files(), "no work"),
        (lambda scene, made: files(made[0].replace(b"true", b"exit"), made[1]), "chain is broken"),
        (lambda scene, made: {"events.jsonl": b"".join(made)}, "incomplete"),
        (lambda scene, made: files(*made) | {f"{DIGEST}.bundle": b"other"}, "bundle is damaged"),
    ],
)
async def test_an_unfit_artifact_is_passed_over_with_the_reason(scene, capsys, spoil, why):
    made = commits(scene)
    quote(scene, made[1])
    upload(scene, spoil(scene, made))
    assert await newest(scene) is None
    assert why in capsys.readouterr().err
