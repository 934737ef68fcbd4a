"""The service's own routers, which are loaded whatever plugins there are."""

from autodev.app.framework import commands
from autodev.app.framework.router import Router
from autodev.app.ops import catch_up, housekeeping
from autodev.app.ops.telemetry import watch
from autodev.app.web import dashboard, health, openapi, operations


def routers() -> dict[str, Router]:
    """Under the names of `loading.RESERVED`."""
    upkeep = Router()
    upkeep.include(catch_up.router, housekeeping.router, dashboard.router, watch.router)
    upkeep.supply(*health.ENDPOINTS, *operations.ENDPOINTS, openapi.ENDPOINT)
    return {"commands": commands.router, "housekeeping": upkeep}
