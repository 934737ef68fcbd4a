"""Retention, the disk and backups. Schedules run once in a cluster; each node minds its own disk."""

from autodev.app.housekeeping import backups, disk, retention
from autodev.app.routing import Router, Schedule

router = Router()
router.resources.append(disk.minding)
router.schedules += [
    Schedule(retention.expire_rows, lambda _: retention.EVERY_SECONDS),
    Schedule(backups.back_up_if_due, backups.seconds_to_next_look),
]
