import pytest

from .stand_ins import FakeJira, FakeLinear


@pytest.fixture(params=[FakeLinear, FakeJira], ids=["linear", "jira"])
async def tracker(request, world):
    async with request.param(world.harness).serving() as tracker:
        await world.restart(**tracker.settings())
        yield tracker
