import subprocess

import pytest


@pytest.fixture
def clone(scene):
    """The scene's repository, with one Python test and no `.machinist.toml`."""
    scene.repository({".machinist.toml": None, "test_greeting.py": "def test_it(): ...\n"})
    path = scene.folder / "clone"
    subprocess.run(["git", "clone", "-q", scene.repo.git.path, path], check=True)
    subprocess.run(
        ["git", "remote", "set-url", "origin", scene.repo.clone_url], cwd=path, check=True
    )
    return path


@pytest.fixture
def tokenless(scene):
    """No token, not even through a `gh` that this machine may have."""
    gh = scene.folder / "bin" / "gh"
    gh.parent.mkdir()
    gh.write_text("#!/bin/sh\nexit 1\n")
    gh.chmod(0o755)
    scene.env["PATH"] = f"{gh.parent}:{scene.env['PATH']}"
    del scene.env["GITHUB_TOKEN"]
