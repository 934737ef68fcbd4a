"""The upkeep that every deployment runs. A periodic job runs once in a cluster; each node watches its own disk."""

from autodev.app.framework.router import Router
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.framework.service import Resource
from autodev.app.ops import alerts, catch_up, rollup
from autodev.app.ops.housekeeping import backups, disk, retention

router = Router()
router.supply(
    Resource(disk.minding),
    PeriodicJob(catch_up.catch_up, lambda node: node.settings.catch_up_seconds),
    PeriodicJob(retention.expire_rows, lambda _: retention.EVERY_SECONDS),
    PeriodicJob(backups.back_up_if_due, backups.seconds_to_next_look),
    PeriodicJob(rollup.roll_up_figures, alerts.seconds_between_checks),
    PeriodicJob(alerts.announce_alerts, alerts.seconds_between_checks),
)
