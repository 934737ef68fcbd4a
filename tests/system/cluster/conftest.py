import contextlib

import pytest

from autodev.app.core.settings import ServiceSettings
from autodev.app.github.app import open_app
from autodev.app.service import open_service
from autodev.app.store.opening import open_database
from support.races import Race


@pytest.fixture
async def race(postgres_url):
    async with open_database(postgres_url) as first, open_database(postgres_url, attach=True) as second:
        yield Race(first, second)


@pytest.fixture
async def node(postgres_url, harness):
    """Starts one more node in this process. It stops with the test, or when its `stop` is awaited."""
    async with contextlib.AsyncExitStack() as everything:

        async def start(router=None, *, name="test", work=True, **settings):
            environ = (
                harness.environ | {"AUTODEV_DATABASE_URL": postgres_url, "AUTODEV_ALLOWED_REPOS": "*/*"} | settings
            )
            stack = await everything.enter_async_context(contextlib.AsyncExitStack())
            github = await stack.enter_async_context(open_app(ServiceSettings.load(environ), harness.clock))
            routers = {name: router} if router else {}
            service = await stack.enter_async_context(
                open_service(environ, routers, clock=harness.clock, github=github, work=work)
            )
            service.stop = stack.aclose
            return service

        yield start
