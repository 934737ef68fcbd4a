"""Retention, the disk and backups. Schedules run once in a cluster; each node minds its own disk."""

from autodev.app.framework.bot_router import Router, Schedule
from autodev.app.ops.housekeeping import backups, disk, retention

router = Router()
router.resources.append(disk.minding)
router.schedules += [
    Schedule(retention.expire_rows, lambda _: retention.EVERY_SECONDS),
    Schedule(backups.back_up_if_due, backups.seconds_to_next_look),
]
