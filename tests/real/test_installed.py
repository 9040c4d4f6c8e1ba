"""The committed project, installed as a user would, with nothing of the checkout in reach."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.real.vendors import answer, program, serving

CHECKOUT = Path(__file__).parents[2]


def uv(folder, *arguments):
    command = [sys.executable, "-m", "uv", "--quiet", *arguments]
    subprocess.run(command, cwd=folder, check=True, timeout=180)


def from_git(folder):
    return f"git+{CHECKOUT.as_uri()}"


def from_wheel(folder):
    """Built from the source distribution, so that it shows a file missing from either."""
    subprocess.run(["git", "clone", "-q", CHECKOUT, folder / "clone"], check=True, timeout=60)
    uv(folder, "build", "clone", "--out-dir=dist", f"--python={sys.executable}")
    shutil.rmtree(folder / "clone")
    [wheel] = folder.glob("dist/*.whl")
    return wheel.as_uri()


def without_nats(path, folder):
    """The same programs but `nats-server`, which may share its folder with git or bubblewrap."""
    for index, entry in enumerate(map(Path, path.split(os.pathsep))):
        if entry.is_dir() and shutil.which("nats-server", path=entry):
            (links := folder / f"path-{index}").mkdir()
            for other in entry.iterdir():
                if other.name != "nats-server":
                    (links / other.name).symlink_to(other)
            yield str(links)
        else:
            yield str(entry)


@pytest.mark.parametrize(("source", "agent"), [(from_wheel, "claude"), (from_git, "codex")])
def test_the_installed_command_works_with_the_server_from_its_extra(scene, source, agent):
    folder = scene.folder
    # The new environment lacks the makers' Python packages, so only PATH leads to the agent.
    (folder / "bin").mkdir()
    (folder / "bin" / agent).symlink_to(program(agent))
    uv(folder, "venv", "installed", f"--python={sys.executable}")
    requirement = f"machinist-foreman[nats] @ {source(folder)}"
    uv(folder, "pip", "install", "--python=installed", requirement)
    scene.program = folder / "installed/bin/machinist"
    scene.env["PATH"] = os.pathsep.join([f"{folder}/bin", *without_nats(scene.env["PATH"], folder)])
    scene.env.pop("PYTHONPATH", None)

    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert project["version"] in scene.start("version").exits(0).stdout.split()

    scene.configure(executor=agent)
    with serving(scene, answer):
        scene.run().exits(0)
    assert (scene.issue.labels, scene.pull.draft) == (["machinist:ready-for-review"], False)
    assert scene.repo.files(scene.branch)["greeting.txt"] == "hello, world\n"

    del scene.env["GITHUB_TOKEN"], scene.env["GITHUB_API_URL"]
    demo = scene.start("demo").exits(0)
    assert "ready for review" in demo.stdout
    assert "Strike 1 of 3" in demo.stderr
