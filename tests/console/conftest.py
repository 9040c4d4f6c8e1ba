import pytest

from tests.console.plane import open_plane


@pytest.fixture
def planes(github, tmp_path):
    """Entered by the test itself, because a task group belongs to the task that opened it."""
    return open_plane(tmp_path / "home", github)
