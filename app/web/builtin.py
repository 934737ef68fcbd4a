"""The service's own routers, which are loaded whatever plugins there are."""

from autodev.app.framework import commands
from autodev.app.framework.router import Router
from autodev.app.framework.service import Resource
from autodev.app.ops.router import router as ops_router
from autodev.app.web import access, health, openapi, operations


def routers() -> dict[str, Router]:
    """Under the names of `loading.RESERVED`."""
    upkeep = Router()
    upkeep.include(ops_router)
    upkeep.supply(Resource(access.sign_ins), *health.ENDPOINTS, *operations.ENDPOINTS, openapi.ENDPOINT)
    return {"commands": commands.router, "housekeeping": upkeep}
