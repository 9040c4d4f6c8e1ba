"""Running again goes on from wherever the last run ended, however it ended."""

import shutil
import signal

import psutil
import pytest

from machinist_testkit.agent.script import Turn
from tests.scene import BUILD, MARKER, finding, wait_for

FOREVER = Turn(shell="echo at work; sleep 600")


def servers(scene):
    found = psutil.process_iter(["name", "cwd", "status"])
    folder = str(scene.home / "nats")
    return [p for p in found if (p.info["name"], p.info["cwd"]) == ("nats-server", folder)]


def lose_home(scene):
    wait_for(lambda: not servers(scene))
    scene.close()
    shutil.rmtree(scene.home)
    scene.configure()


@pytest.mark.parametrize(("how", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_run_goes_on_without_doing_anything_twice(scene, how, code):
    scene.agents(implementer=FOREVER)
    first = scene.run("--test", "test -f greeting.txt").says("implementer", "started")
    assert scene.status()["label"] == "machinist:building"
    first.popen.send_signal(how)
    first.exits(code)
    wait_for(lambda: not servers(scene))

    scene.agents()
    scene.run().exits(0)
    assert scene.requested().count("planner") == 1
    assert len(scene.events("allowance.granted")) == 1
    assert scene.status()["checks"] == [{"name": "test -f greeting.txt", "passed": True}]


@pytest.mark.parametrize("path", ["*/git-receive-pack", "*/pulls", "*/comments"])
def test_dying_just_after_a_write_landed_repeats_nothing(scene, path):
    runs = []
    scene.github.on("POST", path).after(lambda: runs[0].popen.kill())
    runs.append(scene.run())
    runs[0].exits(-9)
    scene.run().exits(0)
    assert (len(scene.repo.pull_requests), len(scene.issue.comments)) == (1, 1)
    assert len(scene.repo.commits(f"main..{scene.branch}")) == 1


def test_without_its_home_the_head_is_verified_again_and_not_rebuilt(scene):
    scene.issue.comment(f'{MARKER}\n<!-- machinist:bookmark {{"repairs":9}} -->', by="stranger")
    scene.agents(tests=[finding("Weak"), Turn()])
    scene.run().exits(0)
    head, old_hash = scene.pull.head_sha, scene.comment.body.rpartition("head ")[2][:64]

    lose_home(scene)
    scene.run().exits(0)
    assert (scene.pull.head_sha, scene.pull.draft, scene.status()["repairs"]) == (head, False, 1)
    requested = set(scene.requested())
    assert {"gate", "reviewer.tests"} <= requested
    assert not {"planner", "implementer", "fixer"} & requested
    assert scene.events()[0]["bookmark"]["log_head"] == old_hash

    lose_home(scene)
    edited = scene.comment.body.replace('"pull_request":2', '"pull_request":7')
    scene.issue.edit_comment(scene.comment, edited)
    assert "pull request 7" in scene.run().exits(3).stderr


def test_killing_one_run_does_not_disturb_another_on_the_same_home(scene):
    slow = "if grep -q Forever; then sleep 600; else sleep 3; fi"
    scene.agents(implementer=Turn(write=BUILD.write, shell=slow))
    other = scene.repo.open_issue("Forever")
    first = scene.start("run", other.url).says("implementer", "started")
    second = scene.run().says("planner", "started")
    [server] = servers(scene)
    first.popen.kill()
    second.says("implementer", "started")
    assert servers(scene) == [server]
    second.exits(0)
    assert "attempt" not in second.stderr
    assert (scene.pull.branch, servers(scene)) == (scene.branch, [])


def test_a_second_run_of_one_issue_follows_the_first_and_grants_nothing(scene):
    scene.agents(implementer=Turn(sleep_s=3, answer={"summary": "", "question": "Why?"}))
    runs = [scene.run(), scene.run()]
    assert [run.code for run in runs] == [3, 3]
    assert sum("following it" in run.stderr for run in runs) == 1
    assert scene.requested() == ["planner", "baseline", "implementer"]


def test_a_follower_takes_over_when_the_first_run_dies(scene):
    scene.agents(implementer=FOREVER)
    first = scene.run().says("implementer", "started")
    second = scene.run().says("following it")
    scene.agents()
    first.popen.kill()
    second.exits(0)


def test_a_run_outlives_a_crash_of_nats(scene):
    scene.agents(implementer=Turn(sleep_s=2, write=BUILD.write))
    run = scene.run().says("implementer", "started")
    [server] = servers(scene)
    server.kill()
    run.exits(0)
    assert len(scene.repo.commits(f"main..{scene.branch}")) == 1


@pytest.mark.parametrize("alive", [True, False])
def test_cancel_rests_the_issue_whether_or_not_its_run_is_alive(scene, alive):
    scene.agents(implementer=FOREVER)
    run = scene.run().says("implementer", "started")
    if not alive:
        run.popen.kill()
    scene.start("cancel", f"{scene.repo.full_name}#1").exits(0)
    assert scene.issue.labels == ["machinist:needs-human"]
    assert "Cancelled by" in scene.comment.body
    run.exits(130 if alive else -9)


def test_dying_before_the_rest_is_shown_grants_nothing(scene):
    scene.configure("[limits]\nstrikes = 1\n")
    scene.agents(style=finding("Wrong"))
    runs = []
    shown = scene.github.on("PATCH", "*/comments/*", containing="needs human")
    shown.after(lambda: runs[0].popen.kill())
    runs.append(scene.run())
    runs[0].exits(-9)
    scene.run().exits(3)
    assert (scene.issue.labels, scene.status()["repairs"]) == (["machinist:needs-human"], 0)


def test_a_ready_issue_gets_its_label_and_comment_back_and_keeps_its_flags(scene):
    scene.run("--test", "true").exits(0)
    scene.issue.add_label("Machinist:Blocked")
    scene.issue.delete_comment(scene.comment)
    scene.run().exits(0)
    assert scene.issue.labels == ["machinist:ready-for-review"]
    assert scene.pull.head_sha in scene.comment.body
    assert scene.status()["checks"] == [{"name": "true", "passed": True}]
