"""The tables. A change here needs a migration; a test compares the two."""

from autodev.app.store.schema import dashboard
from autodev.app.store.schema.core import (
    accounts,
    blobs,
    deliveries,
    events,
    holds,
    inbox,
    jobs,
    ledger,
    links,
    metadata,
    records,
    runs,
    tasks,
    transcripts,
)

__all__ = [
    "accounts",
    "blobs",
    "dashboard",
    "deliveries",
    "events",
    "holds",
    "inbox",
    "jobs",
    "ledger",
    "links",
    "metadata",
    "records",
    "runs",
    "tasks",
    "transcripts",
]
