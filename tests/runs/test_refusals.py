"""Bad input gets one line and exit code 2, before any agent starts and with nothing written."""

import shutil
import subprocess

import pytest


def refused(scene, process, *words):
    process.exits(2)
    [line] = process.stderr.splitlines()
    assert line.startswith("machinist: ")
    assert all(word in line for word in words), line
    assert (process.stdout, scene.github.writes) == ("", [])


def clone_of(scene, url):
    clone = scene.folder / "clone"
    subprocess.run(["git", "init", "-q", clone], check=True)
    subprocess.run(["git", "-C", clone, "remote", "add", "origin", url], check=True)
    return clone


def test_a_closed_issue(scene):
    scene.issue.close()
    refused(scene, scene.run(), "is closed", "Reopen")
    refused(scene, scene.start("status", scene.issue.url), "no record")


def test_a_missing_issue(scene):
    refused(scene, scene.start("run", f"{scene.repo.url}/issues/99"), "#99 was not found")


def test_a_pull_request_by_its_url_or_its_number(scene):
    pull = scene.repo.open_pull_request("patch", by="stranger", fork_files={"x": "y"})
    refused(scene, scene.start("run", pull.url), "is a pull request")
    refused(scene, scene.start("run", f"{scene.repo.full_name}#2"), "is a pull request")


def test_a_wrong_token(scene):
    scene.github.revoke_token()
    refused(scene, scene.run(), "401", "GITHUB_TOKEN")


def test_a_token_that_cannot_write(scene):
    scene.repo.grant(scene.github.login, "triage")
    refused(scene, scene.run(), "cannot write")


def test_a_missing_agent_program(scene):
    (scene.folder / "agent").unlink()
    refused(scene, scene.run(), "agent", "executors.scripted.command")


def test_a_missing_model_key(scene):
    scene.configure(executor="claude")
    refused(scene, scene.run(), "ANTHROPIC_API_KEY")


def test_no_test_command(scene):
    scene.repository({".machinist.toml": None})
    refused(scene, scene.run(), "no test command", "--test")


def test_a_bad_configuration(scene):
    scene.configure("[limits]\nstrkes = 2\n")
    refused(scene, scene.run(), "config.toml", "limits.strkes", "`strikes`")


def test_a_bad_repository_file(scene):
    scene.repository({".machinist.toml": 'tests = ["true"]'})
    refused(scene, scene.run(), ".machinist.toml", "`tests`", "`test`")


def test_a_run_inside_a_run(scene):
    scene.env["MACHINIST_RUN_ID"] = "run_1"
    refused(scene, scene.run(), "MACHINIST_RUN_ID")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "Name the issue"),
        (["run", "--bogus"], "--bogus"),
        (["run", "12"], "not a git clone"),
        (["run", "https://example.org/acme/shop/issues/1"], "is not on 127.0.0.1"),
        (["run", "--command=sweep", "--prompt=x"], "foreman"),
        (["run", "--prompt=Do a/b#1 and a/b#2"], "names 2 issues"),
        (["cancel", "a/b#1"], "no record"),
    ],
)
def test_bad_usage(scene, arguments, words):
    refused(scene, scene.start(*arguments), words)


def test_a_prompt_about_another_repository(scene):
    clone = clone_of(scene, f"{scene.github.api_url}/acme/other.git")
    arguments = ["--command=foreman", f"--repo={clone}", f"--prompt=Complete {scene.issue.url}"]
    refused(scene, scene.start("run", *arguments), "not an issue of acme/other")


def test_the_prompt_form_runs_and_leaves_the_users_clone_untouched(scene):
    clone = clone_of(scene, scene.repo.clone_url)
    before = shutil.copytree(clone, scene.folder / "before")
    arguments = ["--command=foreman", f"--repo={clone}", f"--prompt=Complete {scene.issue.url}."]
    scene.start("run", *arguments).exits(0)
    assert scene.pull.url in scene.start("status", "1", cwd=clone).exits(0).stdout
    subprocess.run(["diff", "-r", before, clone], check=True)


def test_an_unreachable_github_is_a_runtime_fault(scene):
    scene.github.on("GET", "*", times=None).fail(503)
    [line] = scene.run().exits(1).stderr.splitlines()
    assert "503" in line
