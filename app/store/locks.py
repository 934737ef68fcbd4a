"""Keeping PostgreSQL's writers apart where a row's own lock will not do. SQLite has one writer, and needs none of it.

A transaction locks its job's key, then other names, then a task's row, and last of all what tasks share.
"""

import hashlib
from typing import Any

import sqlalchemy as sa

from autodev.app.store.database import Statement

# For the figures, the totals and the search index, which only roll-ups write.
ROLL_UP = "roll-up"


def lock(db: sa.Connection, *names: str, shared: bool = False) -> None:
    """Hold names until the transaction ends, for what has no row to lock."""
    if db.dialect.name == "postgresql" and names:
        digests = (hashlib.sha256(ascii(name).encode()).digest() for name in names)
        keys = sorted(int.from_bytes(digest[:8], signed=True) for digest in digests)
        take = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        db.exec_driver_sql("SELECT " + ", ".join(f"{take}({key})" for key in keys))


def lock_tables(db: sa.Connection, names: list[str]) -> None:
    """Keep all other writers out of these tables until the transaction ends."""
    if db.dialect.name == "postgresql" and names:
        from autodev.app.store.postgres import SILENT_SECONDS

        # Work of this size must not begin again because a reader was in its way for a moment.
        db.exec_driver_sql(f"SET LOCAL lock_timeout = '{SILENT_SECONDS + 1}s'")
        db.exec_driver_sql(f"LOCK {', '.join(map(db.dialect.identifier_preparer.quote, names))} IN EXCLUSIVE MODE")


def commit_with(db: sa.Connection, *statements: Statement) -> list[list[Any]]:
    """End a query with the statements that write what tasks share, and return the rows of each.

    PostgreSQL gets them and the commit in one message, so a node cannot freeze while it holds their locks.
    """
    if db.dialect.name == "postgresql":
        from autodev.app.store.postgres import commit_with

        return commit_with(db, statements)
    results = (db.execute(*statement) for statement in statements)
    return [list(result) if result.returns_rows else [] for result in results]
