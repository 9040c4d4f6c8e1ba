import shutil
import subprocess

import pytest

from machinist_config.commits import CommitSettings
from machinist_events.faults import FaultError
from machinist_git.author import author_config
from machinist_git.command import Git, GitError
from machinist_git.mirror import Mirrors

EMAIL = "bot@example.com"

pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def new_key(folder, passphrase=""):
    command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", folder / "key"]
    subprocess.run(command, check=True)
    return folder / "key"


def signing_with(key):
    return author_config(
        CommitSettings(author_name="Böt", author_email=EMAIL, signing_key_file=key)
    )


@pytest.fixture
def push(shop, sign_in, tmp_path):
    async def push(author):
        mirrors = Mirrors(tmp_path, (await sign_in()).git_token, author)
        mirror = await mirrors.open("acme/shop", shop.clone_url)
        base = (await mirror.fetch("main"))["main"]
        await mirror.push(await mirror.objects.commit(f"{base}^{{tree}}", [base], "Work"), "topic")

    shop.requires_signed_commits = True
    return push


@pytest.mark.parametrize("is_pasted", [False, True])
async def test_a_signed_commit_passes_the_rule_and_verifies(shop, push, tmp_path, is_pasted):
    key = new_key(tmp_path)
    if is_pasted:
        key.write_text(key.read_text().strip(), encoding="utf-8-sig", newline="\r\n")
        key.chmod(0o644)
    await push(signing_with(key))
    (tmp_path / "signers").write_text(f"{EMAIL} {key.with_suffix('.pub').read_text()}")
    git = Git(shop.git.path, frozendict({"gpg.ssh.allowedSignersFile": str(tmp_path / "signers")}))
    assert await git.word("log", "-1", "--format=%G? %an %ce", "topic") == f"G Böt {EMAIL}"


async def test_without_a_key_the_refusal_names_the_rule(push):
    with pytest.raises(GitError, match="verified signatures"):
        await push(author_config(CommitSettings()))


def test_a_key_that_cannot_sign_is_refused_at_start(tmp_path, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    locked = new_key(tmp_path, "a passphrase")
    (tmp_path / "binary").write_bytes(b"\xff\x00")
    for key in (locked, locked.with_suffix(".pub"), tmp_path / "binary", tmp_path / "absent"):
        with pytest.raises(FaultError, match=f"{key}.*signing_key_file"):
            signing_with(key)


def test_a_missing_ssh_keygen_is_named(tmp_path, monkeypatch):
    key = new_key(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FaultError, match="Install OpenSSH"):
        signing_with(key)


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ({"author_name": " "}, "author_name"),
        ({"author_name": "Bot\nBot"}, "author_name"),
        ({"author_email": f"<{EMAIL}>"}, "author_email"),
        ({"signing_key_file": "key"}, "author_email"),
    ],
)
def test_an_author_that_git_or_github_would_not_take_is_refused(table, key):
    with pytest.raises(ValueError, match=key):
        CommitSettings(**table)
