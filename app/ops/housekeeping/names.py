"""What backups are called. The name says when one was taken, and whether the schedule may delete it."""

import re
from datetime import UTC, datetime

_STAMP = "%Y%m%dT%H%M%SZ"
BACKUP = re.compile(r"autodev-\d{8}T\d{6}Z(-scheduled)?\.zip")
SCHEDULED = re.compile(r"autodev-\d{8}T\d{6}Z-scheduled\.zip")
# The folder of a database that a restore has replaced.
REPLACED = re.compile(r"replaced-\d{8}T\d{6}Z-\w+")


def stamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime(_STAMP)


def taken_at(name: str) -> float:
    return datetime.strptime(name.removesuffix(".zip").split("-")[1], _STAMP).replace(tzinfo=UTC).timestamp()
