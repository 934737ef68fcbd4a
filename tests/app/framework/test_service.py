"""What a handler is given of the service."""

import pytest

from autodev.app import Router


@pytest.fixture
async def ctx(autodev):
    router, given = Router(), []

    @router.on("issues.opened")
    async def keep(ctx):
        given.append(ctx)

    await autodev.start({"mine": router}, SHOP_URL="here", SHOP_EMPTY="")
    autodev.github.create_repository().open_issue("One")
    await autodev.settle()
    return given[0]


async def test_a_handler_gets_no_database_no_dispatcher_and_only_the_variables_that_it_names(ctx):
    assert [part for part in ("database", "environ", "dispatcher", "plugins") if hasattr(ctx.service, part)] == []
    assert ctx.service.variables("SHOP_URL", "SHOP_EMPTY", "SHOP_UNSET") == {"SHOP_URL": "here"}


async def test_a_handler_gets_no_other_plugins_storage(ctx):
    for owner in ("plugin:theirs", "once:theirs", "approvals:number:1:1", "schedules", "polls"):
        with pytest.raises(LookupError, match="private"):
            ctx.service.storage(owner)
