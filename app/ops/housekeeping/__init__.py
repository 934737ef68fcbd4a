"""Retention, the disk and backups. Schedules run once in a cluster; each node minds its own disk."""

from autodev.app.framework.router import Router
from autodev.app.framework.schedules import PeriodicJob
from autodev.app.framework.service import Resource
from autodev.app.ops.housekeeping import backups, disk, retention

router = Router()
router.supply(Resource(disk.minding))
router.supply(
    PeriodicJob(retention.expire_rows, lambda _: retention.EVERY_SECONDS),
    PeriodicJob(backups.back_up_if_due, backups.seconds_to_next_look),
)
