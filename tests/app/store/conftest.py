import pytest

from autodev.app.core.settings import parse_location
from autodev.app.store.opening import open_database


@pytest.fixture
def location(tmp_path, database_url):
    return parse_location(database_url) if database_url else tmp_path / "autodev.db"


@pytest.fixture
async def database(location):
    async with open_database(location) as database:
        yield database
