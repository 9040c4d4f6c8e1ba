from types import SimpleNamespace

import pytest

from machinist_config import settings
from machinist_events.faults import FaultError
from machinist_git.command import Git
from machinist_git.objects import Objects
from machinist_github.session import open_github
from machinist_intake.checks import CHECKS_MAX, UNREADABLE, read_checks
from machinist_intake.outlook import Outlook, expects_checks
from machinist_screening.secrets import Secrets
from machinist_testkit.github.fake import FakeGitHub
from tests.contract.checker import violations

SECRET = "a-password-that-we-hold"
STAMP = "2027-01-05T10:00:00.1234567Z "
WITHOUT_CHECKS = {"actions": "read", "contents": "read", "statuses": "read"}


@pytest.fixture
def github():
    with FakeGitHub() as github:
        yield github


@pytest.fixture
def shop(github):
    return github.create_repository("acme/shop", private=True)


@pytest.fixture
def head(shop):
    return shop.push({"tags.py": ""}, branch="machinist/issue-1")


@pytest.fixture
def permissions():
    return {**WITHOUT_CHECKS, "checks": "read"}


@pytest.fixture
async def repository(github, shop, permissions, monkeypatch):
    monkeypatch.delenv("GITHUB_RUN_ID", raising=False)
    config, token = settings.GitHub(api_url=github.api_url), github.fine_grained_token(permissions)
    async with open_github(config, "read", print, token=token) as session:
        yield session.repository(shop.full_name)


@pytest.fixture
def read(repository, shop, head):
    base = SimpleNamespace(base_sha=shop.branches["main"])
    story = SimpleNamespace(pushed_sha=head, base_branch="main", revision=base)
    return lambda: read_checks(repository, story, Secrets([SECRET]))


@pytest.fixture
def states(read):
    async def states():
        return {each.name: each.status for each in await read()}

    return states


@pytest.fixture
def expects(repository, shop):
    objects = Objects(Git(shop.git.path))

    async def ask():
        outlook = await Outlook.of(repository, "main")
        return await expects_checks(outlook, objects, shop.branches["main"], "machinist/issue-1")

    return ask


async def test_only_a_check_that_found_fault_has_failed(shop, head, states):
    conclusions = {
        **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
        **dict.fromkeys(("failure", "timed_out"), "failed"),
        **dict.fromkeys(("cancelled", "action_required"), "not-started"),
    }
    unfinished = {"queued": "running", "in_progress": "running", "waiting": "not-started"}
    statuses = {"pending": "running", "error": "failed"}
    runs = dict.fromkeys(("stale", "startup_failure"), "not-started")
    for name in conclusions:
        shop.add_check_run(head, name, name)
    for name in unfinished:
        shop.add_check_run(head, name, status=name)
    for name in statuses:
        shop.add_status(head, name, name)
    for name in runs:
        shop.actions.add_run(head, name, workflow=name)

    expected = conclusions | unfinished | statuses | runs
    assert list((await states()).items()) == sorted(expected.items())


async def test_a_green_base_says_nothing_of_the_head(shop, read):
    shop.add_check_run(shop.branches["main"], "test", "success")
    assert await read() == ()


async def test_only_the_latest_attempt_counts(shop, head, states):
    superseded = shop.actions.add_run(head, "failure")
    shop.add_check_run(head, "test", "failure", run=superseded)
    run = shop.actions.add_run(head, "success")
    shop.add_check_run(head, "test", "failure", run=run)
    shop.add_check_run(head, "test", "success", run=run)
    assert await states() == {"test": "passed"}


async def test_a_job_of_the_same_name_neither_hides_nor_excuses_a_failure(shop, head, read):
    for sha, workflow, conclusion in (
        (shop.branches["main"], "Docs", "failure"),
        (head, "CI", "failure"),
        (head, "Docs", "success"),
    ):
        run = shop.actions.add_run(sha, conclusion, workflow=workflow)
        shop.add_check_run(sha, "build", conclusion, run=run)
    (check,) = await read()
    assert (check.status, check.fails_on_base) == ("failed", False)


async def test_a_run_is_under_way_between_its_jobs(shop, head, states):
    run = shop.actions.add_run(head)
    shop.add_check_run(head, "build", "success", run=run)
    assert await states() == {"CI": "running", "build": "passed"}
    shop.actions.finish_run(run, "success")
    assert await states() == {"build": "passed"}


async def test_what_awaits_approval_or_never_appears_has_not_started(shop, head, states):
    shop.ruleset_checks["main"], shop.protection_checks["main"] = ["audit"], ["deploy", "lint"]
    shop.add_status(head, "lint", "success")
    shop.actions.add_run(head, "action_required")
    shop.actions.add_run(head, "failure", workflow="Malformed")
    waiting = dict.fromkeys(("CI", "Malformed", "audit", "deploy"), "not-started")
    assert await states() == waiting | {"lint": "passed"}


async def test_our_own_workflow_is_left_out(shop, head, states, monkeypatch):
    ours = shop.actions.add_run(head, workflow="Machinist")
    shop.add_check_run(head, "machinist", run=ours)
    shop.actions.add_run(head, status="pending", workflow="Machinist")
    shop.add_check_run(head, "test", "success")
    monkeypatch.setenv("GITHUB_RUN_ID", str(ours.id))
    assert await states() == {"test": "passed"}


@pytest.mark.parametrize("links_to_jobs", [True, False])
async def test_a_failure_brings_the_useful_end_of_its_log(shop, head, read, links_to_jobs):
    lines = [
        *["Installing a package"] * 25_000,
        f"\x1b[31mFAILED\x1b[0m test_tags with {SECRET}",
        "##[error]Process completed with exit code 1.",
        "##[group]Run actions/upload-artifact",
        *["Uploading"] * 1000,
    ]
    log = "".join(f"{STAMP}{line}\r\n" for line in lines)
    shop.actions.links_to_jobs = links_to_jobs
    shop.add_check_run(head, "test", "failure", summary="See the log", log=log)

    (check,) = await read()

    *_, before, failure, last = check.output.split("\n")
    assert (before, last) == (lines[0], "##[error]Process completed with exit code 1.")
    assert failure.startswith("FAILED test_tags with ")
    assert SECRET not in failure
    assert len(check.output.encode()) <= 6000


async def test_a_failure_with_no_log_speaks_for_itself(github, shop, head, read):
    shop.add_check_run(head, "audit", "failure", summary="Two advisories")
    shop.add_check_run(head, "build", "failure", summary="It broke", log="Out of reach")
    shop.add_status(head, "deploy", "failure", "No room")
    shop.add_status(shop.branches["main"], "deploy", "error")
    github.on("GET", "/_storage/*", times=None).fail(403)
    assert [(each.output, each.fails_on_base) for each in await read()] == [
        ("Two advisories", False),
        ("It broke", False),
        ("No room", True),
    ]


async def test_every_page_is_read_and_all_output_is_bounded(shop, head, read):
    for number in range(101):
        shop.add_check_run(head, f"shard {number}", "failure", summary="é" * 4000)
    checks = await read()
    assert len(checks) == 101
    assert all(each.output.startswith("é") for each in checks)
    assert sum(len(each.output.encode()) for each in checks) < 200_000


@pytest.mark.parametrize("permissions", [WITHOUT_CHECKS])
async def test_a_token_that_cannot_read_checks_goes_by_workflow_runs(shop, head, read, states):
    assert await states() == {UNREADABLE: "not-started"}
    shop.add_check_run(head, "test", "failure", log="One test failed")
    assert [(c.name, c.status, c.output) for c in await read()] == [
        ("test", "failed", "One test failed")
    ]


@pytest.mark.parametrize("permissions", [{}])
async def test_a_token_that_can_read_nothing_says_so_once(shop, head, states):
    shop.add_check_run(head, "test", "failure")
    assert await states() == {UNREADABLE: "not-started"}


async def test_a_commit_that_the_api_has_yet_to_see_is_asked_for_again(github, shop, head, states):
    shop.add_check_run(head, "test", "success")
    github.on("GET", "*/check-runs").fail(422, "No commit found for SHA")
    assert await states() == {UNREADABLE: "not-started"}
    assert await states() == {"test": "passed"}


async def test_a_revoked_token_is_a_fault_and_no_verdict(github, read):
    github.on(times=None).fail(401)
    with pytest.raises(FaultError, match="401"):
        await read()


@pytest.mark.parametrize(
    ("permissions", "requests"), [({**WITHOUT_CHECKS, "checks": "read"}, 6), (WITHOUT_CHECKS, 5)]
)
async def test_an_unchanged_poll_is_a_few_304s(github, shop, head, read, requests):
    github.on("GET", "*/rules/*", times=None).fail(403)
    shop.add_check_run(head, "test", "failure", log="One test failed")
    shop.add_check_run(head, "audit", "failure", summary="No log")
    first = await read()
    before = len(github.exchanges)

    assert await read() == first
    assert [each.reply.status for each in github.exchanges[before:]] == [304] * requests
    assert violations(github.exchanges) == []


async def test_checks_are_expected_where_one_is_required(shop, expects):
    assert not await expects()
    shop.protection_checks["main"] = ["test"]
    assert await expects()


async def test_checks_are_expected_of_an_active_workflow_that_we_would_start(shop, expects):
    triggers = {"off": "push", "machinist": "issues", "ci": "pull_request"}
    shop.push({f".github/workflows/{name}.yml": f"on: {on}" for name, on in triggers.items()})
    shop.actions.add_workflow("Off", active=False)
    shop.actions.add_workflow("Machinist")
    assert not await expects()
    shop.actions.add_workflow("CI")
    assert await expects()


@pytest.mark.parametrize("permissions", [{}])
async def test_the_files_decide_where_github_will_not_tell(shop, expects):
    assert not await expects()
    shop.push({".github/workflows/ci.yml": "on: pull_request"})
    assert await expects()


async def test_past_the_limit_the_least_telling_checks_go_under_one_name(shop, head, read):
    for number in range(CHECKS_MAX + 20):
        shop.add_status(head, f"shard {number}", "success")
    shop.add_status(head, "zebra", "failure")
    shop.add_status(head, "yak", "pending")
    *_, yak, zebra, others = checks = await read()
    assert len(checks) == CHECKS_MAX
    assert (yak.status, zebra.status, others.status) == ("running", "failed", "passed")
    assert others.name.endswith(" and 22 more checks")
