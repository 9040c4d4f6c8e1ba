import os
from pathlib import Path

import pytest

from machinist_testkit.github.fake import FakeGitHub

pytest_plugins = ["tests.no_skips", "tests.sandbox.fixtures", "tests.scene"]

# The secret scanner compiles its rules once, whatever HOME a test gives it.
os.environ.setdefault("KF_RULE_CACHE_DIR", str(Path(__file__).parent.parent / ".cache/kingfisher"))


@pytest.fixture
def github():
    with FakeGitHub() as fake:
        yield fake
