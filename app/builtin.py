"""The service's own routers, which are loaded whatever plugins there are."""

from autodev.app import housekeeping
from autodev.app.github import catch_up, slash
from autodev.app.routing import Router
from autodev.app.telemetry import watch
from autodev.app.web import dashboard


def routers() -> dict[str, Router]:
    return {
        "catch-up": catch_up.router(),
        "commands": slash.router,
        "housekeeping": housekeeping.router,
        "figures": dashboard.router,
        "telemetry": watch.router,
    }
