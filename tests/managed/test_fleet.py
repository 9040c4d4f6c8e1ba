"""Many issues, many repositories and many processes."""

import asyncio
import random
import ssl
import subprocess
import time
from contextlib import suppress

import nats
import psutil
import pytest

from machinist_testkit.agent.script import Turn
from tests.bus.servers import DEPLOY, nats_server
from tests.managed.conftest import LABEL, until_labelled
from tests.scene import BUILD, wait_for

SERVICES = ("orchestrator", "agent-runner", "gate", "publisher")
# Starting Python for each of 140 steps would take most of the test's time.
QUICK_AGENT = """#!/bin/sh
[ $MACHINIST_ROLE = implementer ] && echo hi > greeting.txt
echo '{"plan":"p","acceptance_criteria":[],"summary":"s","findings":[],"title":"t","body":"b"}' \
  > $MACHINIST_OUTPUT
"""


def test_five_processes_take_twenty_issues_each_once_whatever_the_webhooks_do(site):
    scene = site.scene
    site.configure("[server]\nmax_concurrent_jobs = 1")
    (scene.folder / "agent").write_text(QUICK_AGENT)
    for service in SERVICES:
        scene.start("serve", service)
    site.start("serve", "intake")
    issues = [scene.issue, *(scene.repo.open_issue(f"Task {n}") for n in range(19))]
    for issue in issues:
        issue.add_label(LABEL)
    deliveries = issues[3:] + issues[-2:]
    random.Random(1).shuffle(deliveries)
    for issue in deliveries:
        site.announce_label(issue)

    def all_ready():
        labels = [status["label"] for status in site.statuses()]
        at_work = set(labels) - {"machinist:queued", "machinist:ready-for-review"}
        assert sum(map(labels.count, at_work)) <= 1
        time.sleep(0.3)
        return all(issue.labels == ["machinist:ready-for-review"] for issue in issues)

    wait_for(all_ready, 200)
    assert sorted(pull.closes[0].number for pull in scene.repo.pull_requests) == [*range(1, 21)]
    assert {len(issue.comments) for issue in issues} == {1}
    assert {len(status["earlier_jobs"]) for status in site.statuses()} == {0}


def test_a_killed_runners_step_goes_to_another_and_run_follows_the_server(site):
    scene = site.scene
    scene.agents(implementer=Turn(shell="touch $HOME/x; sleep 600"))
    site.start("start", "--no-worker")
    worker = scene.start("worker", "start")
    scene.issue.add_label(LABEL)
    wait_for(lambda: sleeping_under(worker))
    worker.popen.kill()
    scene.agents(implementer=BUILD)
    scene.start("worker", "start")
    scene.run().says("following it").exits(0)
    assert len(scene.events("step.lost")) == 1


def sleeping_under(process):
    children = psutil.Process(process.popen.pid).children(recursive=True)
    with suppress(psutil.NoSuchProcess):
        return any(child.name() == "sleep" for child in children)


def test_polling_two_hundred_repositories_stays_within_one_budget(site):
    github = site.scene.github
    for number in range(199):
        github.create_repository(f"acme/r{number}", {"a": ""})
    polled = []
    github.on("GET", "/repos/*/issues", times=None).before(lambda: polled.append(time.monotonic()))
    site.start("start", "--no-worker")
    wait_for(lambda: len(polled) >= 45)
    # A floor on the time, so a slow machine cannot fail it: 20 at once, then 300 a minute.
    assert polled[44] - polled[0] >= (44 - 20) / 5 - 1
    assert len({each.request.path for each in github.exchanges}) >= 45


@pytest.fixture
def secured_nats(tmp_path):
    subprocess.run(
        "openssl req -x509 -newkey ed25519 -nodes -days 1 -subj /CN=nats -keyout tls.key "
        "-out tls.crt -addext subjectAltName=IP:127.0.0.1 "
        "-addext keyUsage=keyCertSign,digitalSignature",
        shell=True,
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    passwords = {"CONTROL_PLANE_PASSWORD": "control-plane-pw", "WORKER_PASSWORD": "worker-pw"}
    with nats_server(DEPLOY / "nats.conf", tmp_path, passwords) as url:
        yield url


def test_a_worker_elsewhere_joins_over_tls_with_a_credential_that_cannot_write_the_log(
    site, secured_nats
):
    scene = site.scene

    def join_as(user):
        (scene.home / "password").write_text(f"{user}-pw\r\n")
        files = f'password_file = "password"\nca_file = "{scene.folder}/tls.crt"'
        site.configure(f'[nats]\nurl = "{secured_nats}"\nuser = "{user}"\n{files}')

    join_as("control-plane")
    site.start("start", "--no-worker")
    scene.home = scene.folder / "elsewhere"
    scene.env["MACHINIST_HOME"] = str(scene.home)
    scene.home.mkdir()
    scene.repo.grant("reader", "read")
    scene.env["GITHUB_TOKEN"] = scene.github.token_for("reader")
    join_as("worker")
    scene.start("worker", "start").says("Serving")
    scene.issue.add_label(LABEL)
    until_labelled(scene.issue, "ready-for-review")

    async def trespass():
        tls = ssl.create_default_context(cafile=scene.folder / "tls.crt")
        client = await nats.connect(secured_nats, user="worker", password="worker-pw", tls=tls)
        for subject in ("machinist.log.x", "machinist.ask.shared.intake.x"):
            with pytest.raises(nats.errors.NoRespondersError):
                await client.request(subject)
        await client.close()

    assert secured_nats.startswith("tls://")
    asyncio.run(trespass())
