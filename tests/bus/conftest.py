import pytest

from machinist_cli.home import Home
from machinist_config.settings import Settings
from tests.core.table import ISSUE


@pytest.fixture
async def bus(tmp_path):
    async with Home(tmp_path, Settings()).bus(ISSUE.ref) as connected:
        yield connected
