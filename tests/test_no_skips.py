import os
import subprocess
import sys
from pathlib import Path

import pytest

SUITE = {
    "test_calls.py": """
import pytest

def test_passes(): pass

def test_skips(): pytest.skip("no engine")

@pytest.mark.skipif(True, reason="no engine")
def test_is_marked(): pass

@pytest.mark.xfail
def test_is_known_to_fail(): raise ValueError
""",
    "test_module.py": "import pytest; pytest.skip('no engine', allow_module_level=True)",
    "folder/conftest.py": "import pytest; pytest.skip('no engine', allow_module_level=True)",
    "folder/test_inside.py": "def test_passes(): pass",
}
IN_CI = (1, "1 failed, 1 passed, 1 xfailed, 3 errors")


@pytest.mark.parametrize(
    ("ci", "options", "outcome"),
    [
        ("", [], (0, "1 passed, 4 skipped, 1 xfailed")),
        ("true", ["--continue-on-collection-errors"], IN_CI),
        ("true", ["-p", "xdist.plugin", "-n", "1"], IN_CI),
    ],
)
def test_every_kind_of_skip_fails_in_ci_and_only_there(tmp_path, ci, options, outcome):
    (tmp_path / "folder").mkdir()
    for name, source in SUITE.items():
        (tmp_path / name).write_text(source)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-rs", "-p", "tests.no_skips", *options],
        cwd=tmp_path,
        env={
            "CI": ci,
            "PATH": os.defpath,
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTHONPATH": str(Path(__file__).parent.parent),
        },
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.splitlines()[-1].partition(" in ")[0]) == outcome
    assert "no engine" in done.stdout
