"""The service's own routers, which are loaded whatever plugins there are."""

from autodev.app.framework import commands, repositories
from autodev.app.framework.readings import readings
from autodev.app.framework.router import Router
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.framework.service import Resource
from autodev.app.ops import alerts, catch_up, rollup
from autodev.app.ops.housekeeping import backups, disk, retention
from autodev.app.web import access, openapi, operations, pauses, setup_steps, spending


def routers() -> dict[str, Router]:
    """Under the names of `loading.RESERVED`."""
    upkeep = Router()
    # A periodic job runs once in a cluster, but each node watches its own disk.
    upkeep.supply(
        Resource(disk.watching),
        PeriodicJob(catch_up.catch_up, lambda node: node.settings.catch_up_seconds),
        PeriodicJob(retention.expire_rows, lambda _: retention.EVERY_SECONDS),
        PeriodicJob(backups.back_up_if_due, backups.seconds_to_next_look),
        PeriodicJob(rollup.roll_up_figures, alerts.seconds_between_checks),
        PeriodicJob(alerts.announce_alerts, alerts.seconds_between_checks),
    )
    upkeep.supply(
        Resource(access.sign_ins), *operations.ENDPOINTS, *pauses.ENDPOINTS, spending.ENDPOINT, openapi.ENDPOINT
    )
    upkeep.supply(Resource(setup_steps.cached_checks), *setup_steps.ENDPOINTS)
    upkeep.supply(Resource(readings), repositories.ENDPOINT)
    return {"commands": commands.router, "housekeeping": upkeep}
