import contextlib

import pytest

from .stand_ins import FAKES, settings_for


@pytest.fixture
async def chats(harness):
    """Name it before `world`, so that the service starts with all three set up."""
    async with contextlib.AsyncExitStack() as stack:
        served = {name: await stack.enter_async_context(fake(harness).serving()) for name, fake in FAKES.items()}
        harness.environ |= settings_for(*served.values())
        yield served
        await harness.stop()


@pytest.fixture(params=FAKES)
def chat(request, chats):
    return chats[request.param]


@pytest.fixture
def slack(chats):
    return chats["slack"]


@pytest.fixture
def discord(chats):
    return chats["discord"]


@pytest.fixture
def telegram(chats):
    return chats["telegram"]
