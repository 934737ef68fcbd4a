import pytest

from autodev.app.testing.harness import open_harness
from autodev.handlers.bot import router
from support import openapi
from support.programs import need
from support.world import World, script_defaults


@pytest.fixture
async def harness(tmp_path):
    """The stand-ins, with no plugin loaded and the service not started. Every exchange is held to GitHub's API."""
    async with open_harness(tmp_path, {}) as harness:
        yield harness
        assert openapi.problems(harness.github.requests) == []


@pytest.fixture
async def world(harness, request):
    """AutoDev's own bot, running. A job that raised fails the test, unless it is marked `faults`."""
    need("bwrap", "bubblewrap")
    harness.routers["autodev"] = router
    script_defaults(harness.model)
    await harness.start(AUTODEV_CATCH_UP_SECONDS="100000000")  # Only at start-up, so that a dropped event stays lost.
    yield (world := World(harness))
    assert [asked.system[:30] for asked in harness.model.unscripted] == []
    if harness.server and not request.node.get_closest_marker("faults"):
        assert await world.retrying() == []
