"""The service's own routers, which are loaded whatever plugins there are."""

from autodev.app.framework import slash
from autodev.app.framework.bot_router import Router
from autodev.app.ops import catch_up, housekeeping
from autodev.app.ops.telemetry import watch
from autodev.app.web import dashboard


def routers() -> dict[str, Router]:
    return {
        "catch-up": catch_up.router(),
        "commands": slash.router,
        "housekeeping": housekeeping.router,
        "figures": dashboard.router,
        "telemetry": watch.router,
    }
