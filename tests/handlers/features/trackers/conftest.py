import pytest

from .fake_jira import FakeJira
from .fake_linear import FakeLinear


@pytest.fixture(params=[FakeLinear, FakeJira], ids=["linear", "jira"])
async def tracker(request, harness):
    """Name it before `world`, so that the service starts with it set up."""
    async with request.param(harness).serving() as tracker:
        harness.environ |= tracker.settings()
        yield tracker
        await harness.stop()
