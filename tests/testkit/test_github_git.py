import os
import random
import subprocess

import pytest

from machinist_events.faults import FaultError
from tests.testkit.tokens import mint


@pytest.fixture
def git(tmp_path):
    def git(*arguments, check=True):
        identity = ["-c", "user.name=author", "-c", "user.email=author@example.invalid"]
        env = {
            "PATH": os.environ["PATH"],
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
        }
        return subprocess.run(
            ["git", *identity, *arguments],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            check=check,
            timeout=60,
        )

    return git


def with_token(repository, token):
    return repository.clone_url.replace("//", f"//x-access-token:{token}@")


@pytest.fixture
def clone(github, shop, git):
    """The working directory is a clone with one new commit."""
    git("clone", with_token(shop, github.token), ".")
    git("commit", "--allow-empty", "-m", "Work")


def test_a_large_push_arrives_in_chunks_and_counts_as_one_write(github, shop, git, clone, tmp_path):
    noise = random.Random(0).randbytes(1_500_000)
    (tmp_path / "noise.bin").write_bytes(noise)
    git("add", ".")
    git("commit", "-m", "Add noise")
    git("push", "origin", "HEAD:refs/heads/topic/noise")

    (push,) = github.writes
    assert push.request.headers["transfer-encoding"] == "chunked"
    assert shop.git.files("topic/noise") == {"README.md": b"# Shop\n", "noise.bin": noise}
    assert shop.branches["topic/noise"] == git("rev-parse", "HEAD").stdout.strip()
    assert [each.message for each in shop.commits("main..topic/noise")] == ["Add noise", "Work"]


def test_a_gzipped_fetch_is_understood(github, shop, git):
    for number in range(25):
        shop.force_push(f"branch-{number}", "main")
    git("clone", shop.clone_url, ".")
    assert "gzip" in {each.request.headers.get("content-encoding") for each in github.exchanges}
    assert "origin/branch-24" in git("branch", "--remotes").stdout


def test_a_private_repository_is_read_only_by_those_with_access(github, git):
    vault = github.create_repository("acme/vault", private=True)
    strangers = with_token(vault, github.token_for("stranger"))
    assert "could not read Username" in git("ls-remote", vault.clone_url, check=False).stderr
    assert "Repository not found" in git("ls-remote", strangers, check=False).stderr
    assert "Authentication failed" in git("ls-remote", with_token(vault, "x"), check=False).stderr
    assert vault.branches["main"] in git("ls-remote", with_token(vault, github.token)).stdout


def test_a_push_needs_write_access(github, shop, git, clone):
    shop.grant("triager", "triage")
    triagers = with_token(shop, github.token_for("triager"))
    assert "denied to triager" in git("push", triagers, "HEAD:topic", check=False).stderr
    assert "Username" in git("push", shop.clone_url, "HEAD:topic", check=False).stderr
    assert list(shop.branches) == ["main"]


def test_a_rule_refuses_pushes_until_it_is_lifted(shop, git, clone):
    shop.push_refusal = "Commits must have verified signatures."
    refused = git("push", "origin", "HEAD:topic", check=False)
    assert "GH013: Repository rule violations found for refs/heads/topic" in refused.stderr
    assert "- Commits must have verified signatures." in refused.stderr
    assert "topic" not in shop.branches
    shop.push_refusal = None
    git("push", "origin", "HEAD:topic")
    assert "topic" in shop.branches


def test_a_rule_refuses_only_unsigned_commits(shop, git, clone, tmp_path):
    shop.requires_signed_commits = True
    refused = git("push", "origin", "HEAD:topic", check=False)
    assert "Commits must have verified signatures." in refused.stderr
    unsigned = git("cat-file", "commit", "HEAD").stdout
    (tmp_path / "signed").write_text(unsigned.replace("\n\n", "\ngpgsig signature\n\n", 1))
    signed = git("hash-object", "-t", "commit", "-w", "signed").stdout.strip()
    git("push", "origin", f"{signed}:refs/heads/topic")
    assert shop.branches["topic"] == signed


def test_an_apps_token_pushes_only_what_it_was_granted(github, shop, git, clone, client, tmp_path):
    app = github.create_app()

    def push(level):
        token = mint(client, app, permissions={"contents": level}).json()["token"]
        return git("push", with_token(shop, token), "HEAD:topic", check=False)

    assert "denied to machinist[bot]" in push("read").stderr
    assert push("write").returncode == 0
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/ci.yml").write_text("on: push\n")
    git("add", ".")
    git("commit", "-m", "Add a workflow")
    assert "`.github/workflows/ci.yml` without `workflows` permission" in push("write").stderr


def test_a_pull_request_follows_pushes_and_closes_with_its_branch(shop, pull, git, clone):
    git("push", "--force", "origin", "HEAD:topic/tags")
    assert pull.head_sha == git("rev-parse", "HEAD").stdout.strip()
    git("push", "origin", ":topic/tags")
    assert (pull.state, pull.merged) == ("closed", False)


def test_a_push_can_land_and_still_fail(github, shop, git, clone):
    github.on("POST", "*/git-receive-pack").fail_after_landing()
    assert "502" in git("push", "origin", "HEAD:topic", check=False).stderr
    assert "topic" in shop.branches


def test_a_commit_that_no_branch_holds_can_be_fetched(shop, git, clone):
    sha = shop.push({"a": "1"}, branch="topic")
    shop.delete_branch("topic")
    git("fetch", "origin", sha)
    assert git("show", f"{sha}:a").stdout == "1"


def test_a_person_adds_changes_and_deletes_files(shop):
    shop.push({"docs/é b.md": "a\r\n", "run.sh": "#!/bin/sh\n", "README.md": None}, by="writer")
    assert shop.files() == {"docs/é b.md": "a\r\n", "run.sh": "#!/bin/sh\n"}
    assert shop.git.text("ls-tree", "main", "run.sh").startswith("100755")
    assert [each.author for each in shop.commits()] == ["writer", "maintainer"]


def test_a_force_push_replaces_the_commits_of_a_branch(shop, pull):
    sha = shop.push({"other.py": ""}, branch=pull.branch, onto="main")
    assert [each.sha for each in shop.commits(f"main..{pull.branch}")] == [sha] == [pull.head_sha]
    assert "tags.py" not in shop.files(pull.branch)


def test_a_folder_becomes_a_repository_without_its_ignored_files(github, git, tmp_path):
    git("init")
    for name, text in {".gitignore": "*.pyc\n", "a.py": "A = 1\n", "a.pyc": ""}.items():
        (tmp_path / name).write_text(text)
    repository = github.create_repository("acme/folder", tmp_path, default_branch="trunk")
    assert repository.files("trunk") == {".gitignore": "*.pyc\n", "a.py": "A = 1\n"}


def test_mistakes_in_a_test_are_named(github, shop):
    with pytest.raises(FaultError, match="outside the repository"):
        shop.push({"../outside": ""})
    with pytest.raises(FaultError, match="absent"):
        shop.files("absent")
    with pytest.raises(FaultError, match="taken"):
        github.create_repository("ACME/shop")
