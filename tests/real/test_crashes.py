"""Real processes under `kill -9`, on a full disk and over a damaged store."""

import asyncio
import json
import signal
from random import Random
from threading import Event
from types import SimpleNamespace

import pytest

from machinist_cli.embedded.keeper import ROOM_BYTES_MIN
from machinist_cli.home import Home
from machinist_config.settings import Settings
from machinist_events.issue import IssueRef
from machinist_orchestrator.audit.export import entries_of
from machinist_orchestrator.audit.verify import verify
from tests.crashes import work
from tests.crashes.campaign import Campaign
from tests.crashes.disk import small_disk
from tests.crashes.fleet import VICTIMS, embedded
from tests.crashes.judge import Judge
from tests.crashes.store import flip_a_byte
from tests.managed.conftest import LABEL, until_labelled
from tests.sandbox.fixtures import require
from tests.scene import wait_for


@pytest.fixture
def scene(scene):
    require("bubblewrap")
    work.furnish(scene)
    return scene


def serve(scene):
    return scene.start("start", "--listen", "127.0.0.1:0").says("Serving")


def stop(process):
    process.popen.terminate()
    process.exits(0)


def verified(scene, issue):
    """The type of each event, from an export that verifies."""
    entries = entries_of(scene.start("export", issue.url).exits(0).stdout.encode())
    verify(entries)
    return [entry.type for entry in entries]


def is_ready_once(scene, issue):
    [pull] = [each for each in scene.repo.pull_requests if issue in each.closes]
    commits = scene.repo.commits(f"main..{pull.branch}")
    return (issue.labels, pull.draft, len(commits)) == (["machinist:ready-for-review"], False, 1)


@pytest.mark.timeout(600)
def test_every_process_is_killed_and_each_issue_still_ends_as_it_should(scene):
    campaign = Campaign(scene, runs=5, seed=0, gap_s=1, stall_s=300).wage()
    assert campaign.breaches == []
    assert all(campaign.totals[f"kills: {each}"] for each in (*VICTIMS, "`machinist run`"))
    assert campaign.totals["ended as machinist:ready-for-review"] == 4


async def test_what_a_run_first_asks_of_nats_outlasts_a_kill(tmp_path):
    issue = IssueRef("acme/shop", 1)
    async with Home(tmp_path, Settings()).bus(issue) as bus:
        server = embedded(tmp_path)
        server.suspend()
        calls = asyncio.gather(bus.log.read(issue), bus.queue.clear(), bus.receipts.forget(issue))
        sent = bus.client.stats["out_msgs"]
        while bus.client.stats["out_msgs"] < sent + 3 or bus.client.pending_data_size:
            await asyncio.sleep(0.01)
        server.kill()
        page, *_ = await calls
    assert page.events == []


def test_the_judge_finds_each_kind_of_breach(scene):
    judge, repo = Judge(scene), scene.repo
    scene.run().exits(0)
    trial = SimpleNamespace(issue=scene.issue, task=work.PLAIN, way="", kills=1, breaches=[])
    assert judge.verdict([trial])[0] == []

    repo.push({work.FILE: "broken by hand\n"}, branch=scene.branch)
    repo.push({work.FILE: "sound\n"}, branch="second")
    repo.open_pull_request("second", body="Closes #1")
    scene.issue.comment(scene.comment.body)
    scene.issue.remove_label("machinist:ready-for-review")
    flip_a_byte(scene.home, scene.issue, 3)
    found = "\n".join(judge.verdict([trial])[0])
    for breach in (
        "ends as []",
        "stray branch second",
        "2 pull requests",
        "2 state comments",
        "was ready, and holds 'broken by hand'",
        "was ready, and unseen by ['gate', 'reviewer.correctness'",
        "does not verify",
    ):
        assert breach in found


@pytest.mark.parametrize("folder", [".", "nats"], ids=["the home", "the store alone"])
@pytest.mark.parametrize("command", ["run", "start"])
def test_a_full_disk_is_named_and_costs_nothing_once_there_is_room(scene, command, folder):
    with small_disk(scene, scene.home / folder) as disk:
        scene.github.on("POST", "*/git-receive-pack").after(disk.fill)
        if command == "run":
            process = scene.run()
        else:
            process = serve(scene)
            scene.issue.add_label(LABEL)
        process.says("disk", "is full", "Make room")
        disk.make_room()
        until_labelled(scene.issue, "ready-for-review")
        if command == "run":
            process.exits(0)
        else:
            stop(process)
        assert not {"step.failed", "round.struck"} & set(verified(scene, scene.issue))
    assert is_ready_once(scene, scene.issue)
    assert "Unexpected" not in process.stderr


def test_a_run_refuses_a_full_disk_but_needs_less_room_than_its_store_takes(scene):
    async def store(data):
        async with Home(scene.home, Settings()).bus(None) as bus:
            await bus.blobs.put(data)

    asyncio.run(store(Random(0).randbytes(2 * ROOM_BYTES_MIN)))
    with small_disk(scene, scene.home / "nats") as disk:
        disk.fill()
        assert "No space left on device. Make room" in scene.run().exits(1).stderr
        disk.fill(but_bytes=2 * ROOM_BYTES_MIN)
        scene.run().exits(0)


@pytest.mark.parametrize("record", [0, 3, -1], ids=["first", "middle", "last"])
def test_commands_name_a_damaged_log_and_leave_it_alone(scene, record):
    other = scene.repo.open_issue(work.PLAIN.title)
    for run in (scene.run(), scene.start("run", other.url)):
        run.exits(0)
    wait_for(lambda: not embedded(scene.home))
    flip_a_byte(scene.home, scene.issue, record)
    scene.start("run", scene.repo.open_issue(work.PLAIN.title).url).exits(0)
    writes = len(scene.github.writes)
    for command, code in (("status", 2), ("run", 2), ("export", 1)):
        told = scene.start(command, scene.issue.url).exits(code)
        assert "the log of acme/shop2#1 is damaged: event" in told.stderr.lower()
        assert "Restore a backup" in told.stderr
    assert told.stdout.count("\n") > 10, "what is left can still be examined"
    assert len(scene.github.writes) == writes
    verified(scene, other)


def interrupted_by(end, scene):
    """A server's issue, whose log ends in a commit that did not change its status."""
    is_held, goes_on = Event(), Event()
    hold = scene.github.on("POST", containing="ReadyForReview")
    hold.before(lambda: (is_held.set(), goes_on.wait(90)))
    server = serve(scene)
    scene.issue.add_label(LABEL)
    assert is_held.wait(90)
    end(server)
    goes_on.set()
    wait_for(lambda: not embedded(scene.home, "keeper"))


def crash(scene, server):
    server.popen.send_signal(signal.SIGSTOP)  # or it would start NATS again
    embedded(scene.home).kill()
    server.popen.kill()


@pytest.mark.parametrize(("crashes", "record"), [(False, -1), (True, 3)], ids=["stop", "crash"])
def test_a_server_sets_a_damaged_issue_aside_and_goes_on_with_the_next(scene, crashes, record):
    interrupted_by((lambda server: crash(scene, server)) if crashes else stop, scene)
    flip_a_byte(scene.home, scene.issue, record)
    server = serve(scene).says("acme/shop2#1 is set aside: its log is damaged")
    other = scene.repo.open_issue(work.PLAIN.title)
    other.add_label(LABEL)
    until_labelled(other, "ready-for-review")
    listed = json.loads(scene.start("status", "--json").exits(0).stdout)
    [status] = [each for each in listed if each["issue"] == scene.issue.url]
    assert status["label"] == "machinist:blocked"
    assert "is damaged" in status["reason"]
    assert "is damaged" in scene.start("status", scene.issue.url).exits(2).stderr
    assert server.popen.poll() is None


@pytest.mark.parametrize("is_killed", [False, True], ids=["both live", "one is killed"])
@pytest.mark.parametrize("is_same", [True, False], ids=["one issue", "two issues"])
def test_two_runs_share_a_home(scene, is_same, is_killed):
    other = scene.issue if is_same else scene.repo.open_issue(work.PLAIN.title)
    both_are_in = Event()
    scene.github.on("POST", "*/pulls", times=None).before(lambda: both_are_in.wait(90))
    first = scene.run().says("open", "started")  # the one that started NATS
    second = scene.start("run", other.url).says("following it" if is_same else "open  ")
    if is_killed:
        first.popen.kill()
    both_are_in.set()
    second.exits(0)
    first.exits(-9 if is_killed else 0)
    if is_killed and not is_same:
        scene.run().exits(0)
    for issue in {scene.issue, other}:
        assert is_ready_once(scene, issue)
        assert verified(scene, issue).count("issue.assigned") == 1
