"""The webhook and the API, and the commands that speak to them."""

import json
import re
import socket
from urllib.parse import urlencode, urlsplit

from machinist_testkit.agent.script import Turn
from tests.contract.descriptions import webhook_examples
from tests.managed.conftest import LABEL, until_labelled
from tests.scene import wait_for


def test_a_webhook_starts_work_without_a_poll_and_bad_ones_are_refused(site):
    scene = site.scene
    site.configure(every="1h")
    site.start()
    wait_for(lambda: any(e.request.path.endswith("/issues") for e in scene.github.exchanges))
    scene.issue.add_label(LABEL)
    site.announce_label(scene.issue)
    until_labelled(scene.issue, "ready-for-review")

    assert site.deliver("issues", {}, secret="wrong").status_code == 401
    assert site.http.post(f"{site.url}/webhooks/github", content=b"{}").status_code == 401
    for body in (b"", b"[]", b"\xff", b"payload=", b'{"issue": 1}', b"[" * 100_000):
        assert site.deliver("issues", body).status_code == 400
    with socket.create_connection(("127.0.0.1", urlsplit(site.url).port)) as raw:
        raw.sendall(
            b"POST /webhooks/github HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999\r\n\r\n"
        )
        assert b" 413 " in raw.recv(100), "refused before a byte of it is sent"
    chunks = (b" " * 50_000 for _ in range(3))
    flood = site.http.post(f"{site.url}/api/v1/jobs", content=chunks, headers=site.bearer)
    assert flood.status_code == 413


def test_all_of_githubs_own_examples_get_a_sensible_answer(site):
    site.configure(every="1h", repositories="Codertocat/Hello-World")
    site.start("start", "--no-worker")
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    noted = set()
    for event in webhook_examples():
        for example in event["examples"]:
            as_json = site.deliver(event["name"], example)
            body = urlencode({"payload": json.dumps(example)}).encode()
            as_form = site.deliver(event["name"], body, **form)
            assert (as_json.status_code, as_form.json()) == (202, as_json.json()), event["name"]
            if as_json.json()["result"] == "noted":
                noted.add((event["name"], example["action"]))
    assert noted == {("issues", "opened"), ("issues", "reopened")}
    assert site.scene.github.writes == []


def test_without_a_secret_webhooks_are_off(site):
    del site.scene.env["MACHINIST_WEBHOOK_SECRET"]
    site.start("start", "--no-worker")
    assert site.deliver("ping", {}, secret="").status_code == 404


def test_a_lone_intake_keeps_tokens_out_of_its_logs(site):
    process = site.start("serve", "intake")
    tokens = [file.read_text() for file in (site.scene.home / "server").glob("*.token")]
    for token in tokens:
        assert site.http.get(f"{site.url}/login?token={token}").status_code == 303
        assert site.http.get(f"{site.url}/nowhere?token={token}").status_code == 404
    process.popen.terminate()
    logs = (
        process.exits(0).stdout + process.stderr + (site.scene.home / "machinist.log").read_text()
    )
    assert f"Console: {site.url}" in logs
    assert [token in logs for token in tokens] == [False, False]


def test_the_api_needs_its_token_and_explains_bad_requests(site):
    scene, http = site.scene, site.http
    site.start("start", "--no-worker")
    jobs, prompt = f"{site.url}/api/v1/jobs", f"Complete {scene.issue.url}"
    assert (scene.home / "server/worker.token").stat().st_mode & 0o077 == 0
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
        assert http.post(jobs, json={"prompt": prompt}, headers=headers).status_code == 401
        assert http.get(f"{site.url}/api/v1/status", headers=headers).status_code == 401
    for path in ("healthz", "readyz", "openapi.json"):
        assert http.get(f"{site.url}/{path}").status_code == 200
    assert "POST /api/v1/jobs" in http.get(f"{site.url}/docs").text
    for job, words in [
        ({}, "prompt"),
        ({"prompt": "Do something"}, "no issues"),
        ({"prompt": prompt, "command": "sweep"}, "foreman"),
        ({"prompt": prompt, "repository": "till"}, "No repository is named till"),
        ({"prompt": "Complete other/shop#1"}, "does not work on other/shop"),
        ({"prompt": f"Complete {scene.repo.url}/issues/9"}, "not found"),
    ]:
        refusal = http.post(jobs, json=job, headers=site.bearer)
        assert (refusal.status_code, words in refusal.json()["detail"]) == (400, True), job
    assert (site.statuses(), scene.github.writes) == ([], [])


def test_submit_status_cancel_and_export_from_another_home(site):
    scene = site.scene
    scene.agents(implementer=Turn(sleep_s=600))
    site.start()
    (laptop := scene.folder / "laptop").mkdir()
    (laptop / "config.toml").write_text(
        f'[control_plane]\nurl = "{site.url}"\ntoken_file = "{scene.home}/server/worker.token"'
    )
    local = scene.start("submit", scene.issue.url)
    scene.env["MACHINIST_HOME"] = str(laptop)
    prompt = f"--prompt=Complete {scene.issue.url}"
    remote = scene.start("submit", "--command=foreman", "--repo=shop", prompt)
    job = local.exits(0).stdout
    assert re.fullmatch(r"job_[0-9a-f]{24}\n", job)
    assert remote.exits(0).stdout == job, "an issue that is requested twice has one job"

    until_labelled(scene.issue, "building")
    assert scene.issue.url in scene.start("status", job.strip()).exits(0).stdout
    scene.start("cancel", scene.issue.url).exits(0)
    until_labelled(scene.issue, "needs-human")
    exported = scene.start("export", scene.issue.url).exits(0).stdout
    assert json.loads(exported.splitlines()[-1])["type"] == "log.sealed"
    assert "no record" in scene.start("status", "job_00").exits(2).stderr
    assert not (laptop / "nats").exists()
