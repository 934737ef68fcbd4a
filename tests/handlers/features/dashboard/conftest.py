import pytest

from support.dashboard import Visitor


@pytest.fixture
async def visitor(harness):
    """Makes visitors, each with cookies of its own."""
    made = []
    yield lambda: made.append(Visitor(harness)) or made[-1]
    for each in made:
        await each.client.close()
