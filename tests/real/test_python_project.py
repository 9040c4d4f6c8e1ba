"""A real change to inflection, a port of Rails' inflector, with its own suite as the gate."""

import hashlib
import json
import subprocess
import sys
import tarfile
from pathlib import Path

from machinist_testkit.agent.script import Turn
from tests.scene import FILES

CACHE = Path(__file__).parents[2] / ".cache" / "source-distributions"
VERSION = "0.6.1"
SHA256 = "8ae5f93bb0fc7c52afad1988f3730b3d8c56cde9dbc16effcd9b874310e3fdd3"
MODULE, SUITE = "inflection/__init__.py", "test_inflection.py"
# What the project's repository would hold and a source distribution does not.
ADDED = {
    ".gitignore": "__pycache__/\n*.egg-info/\n.venv/\n",
    ".machinist.toml": """\
setup = ["python3 -m venv .venv && .venv/bin/pip install -e . pytest"]
test = [".venv/bin/pytest -q"]
""",
}


def source_files():
    archive = CACHE / f"inflection-{VERSION}.tar.gz"
    if not archive.exists():
        download = ["download", "-q", "--no-deps", "--no-binary=inflection", f"--dest={CACHE}"]
        pip = [sys.executable, "-m", "pip", *download, f"inflection=={VERSION}"]
        subprocess.run(pip, check=True, timeout=120)
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == SHA256, f"remove {archive}"
    with tarfile.open(archive) as tar:
        return {
            member.name.partition("/")[2]: tar.extractfile(member).read().decode()
            for member in tar
            if member.isfile() and ".egg-info/" not in member.name
        }


def test_a_change_that_breaks_the_projects_own_suite_is_repaired(scene):
    base = source_files()
    scene.repository(
        dict.fromkeys(FILES) | base | ADDED,
        title="The plural of cactus is cacti",
        body="pluralize('cactus') should give 'cacti', and singularize should turn it back.",
    )
    octopus = '    ("octopus", "octopi"),\n'
    suite = base[SUITE].replace(octopus, octopus + '    ("cactus", "cacti"),\n')
    too_wide = base[MODULE].replace("(octop|vir)", "([a-z])")
    narrow = base[MODULE].replace("(octop|vir)", "(octop|vir|cact)")
    told = "grep -q 'FAILED test_inflection.py::test_singularize_plural.matrix_fu'"
    scene.agents(
        implementer=Turn(write={MODULE: too_wide, SUITE: suite}),
        fixer=Turn(write={MODULE: narrow}, shell=f"{told} && .venv/bin/pytest -q"),
    )
    scene.run().exits(0)

    assert scene.repo.files(scene.branch) == base | ADDED | {MODULE: narrow, SUITE: suite}
    assert (scene.status()["repairs"], scene.pull.draft) == (1, False)
    baseline, red, green = [
        event for event in scene.events("step.succeeded") if event["result"]["kind"] == "tested"
    ]
    assert baseline["provenance"]["setup_hosts"], "the index that pip reached is recorded"
    assert "529 passed" in json.dumps(baseline["result"]["trial"])
    assert [run["exit_code"] for run in red["result"]["trial"]["runs"]] == [1]
    assert "532 passed" in json.dumps(green["result"]["trial"])
    for words in (
        "the tests passed before this change",
        "failed with exit code 1",
        "matrix_fu",
        "Old tests on the new code: they pass",
        "New tests on the old code: they fail there",
    ):
        assert words in scene.pull.body
