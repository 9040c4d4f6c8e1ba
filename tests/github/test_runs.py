import shutil

import pytest

from tests.github.test_signing import EMAIL, new_key


def test_a_run_as_an_app_keeps_its_commit_through_expiry_and_rate_limits(scene):
    github, app = scene.github, scene.github.create_app()
    (scene.home / "app.pem").write_text(app.private_key)
    (scene.home / "worker.toml").write_text(
        f'[github]\napp_id = {app.id}\nprivate_key_file = "app.pem"\n'
    )
    del scene.env["GITHUB_TOKEN"]
    switches = [
        github.on("POST", "*/git-receive-pack").before(github.expire_installation_tokens),
        github.on("POST", "*/pulls").rate_limit("quota"),
        github.on("POST", "*/pulls").rate_limit("retry-after"),
    ]
    assert "rate limit" in scene.run().exits(0).stderr
    assert [switch.hits for switch in switches] == [1, 1, 1]
    requested = scene.requested()
    assert len(requested) == len(set(requested))
    assert (scene.pull.author, scene.pull.draft) == (app.login, False)
    assert [comment.author for comment in scene.issue.comments] == [app.login]


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_a_run_with_a_key_passes_a_rule_that_requires_signatures(scene):
    scene.repo.requires_signed_commits = True
    key = new_key(scene.home)
    scene.configure(f'[commits]\nauthor_email = "{EMAIL}"\nsigning_key_file = "{key.name}"\n')
    scene.run().exits(0)
    assert not scene.pull.draft
