"""Copying an installation from one database to another, of either kind."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from autodev.app.core.errors import SetupError
from autodev.app.store.database import Database, storable
from autodev.app.store.locks import lock_tables
from autodev.app.store.schema import metadata

# Few, since one row may hold 25 MB.
ROWS_AT_ONCE = 50


class NotEmpty(SetupError):
    """The database to copy into has rows already."""


@dataclass
class _Checksum:
    """A checksum that is the same for the same rows in any order."""

    rows: int = 0
    digest: int = 0

    def add(self, rows: Sequence[sa.Row[Any]]) -> None:
        for row in rows:
            text = json.dumps([storable(value) for value in row], default=lambda data: hashlib.sha256(data).hexdigest())
            self.digest += int.from_bytes(hashlib.sha256(text.encode()).digest())
        self.rows += len(rows)


async def copy_database(source: Database, target: Database, *, replace: bool = False) -> dict[str, int]:
    """Copy one snapshot, all or nothing, into an empty database or over another. Returns each table's size."""

    def copy(db: sa.Connection) -> dict[str, int]:
        lock_tables(db, list(metadata.tables))
        for table in reversed(metadata.sorted_tables) if replace else ():
            db.execute(table.delete())
        if used := [table.name for table in metadata.sorted_tables if db.execute(table.select().limit(1)).first()]:
            raise NotEmpty(f"The target is not empty: it has {used[0]} already. Use a new database.")
        with source.backend.engine.connect() as origin:
            origin.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if source.shared else "BEGIN")
            return {table.name: _copy_table(origin, db, table) for table in metadata.sorted_tables}

    return await target.write(copy)


def _copy_table(origin: sa.Connection, db: sa.Connection, table: sa.Table) -> int:
    read, written = _Checksum(), _Checksum()
    for rows in _chunks(origin, table):
        db.execute(table.insert(), [row._asdict() for row in rows])
        read.add(rows)
    for rows in _chunks(db, table):
        written.add(rows)
    if read != written:
        raise SetupError(f"The copy of {table.name} differs from its original, so nothing was kept.")
    if db.dialect.name == "postgresql" and (serial := table.autoincrement_column) is not None:
        sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
        db.execute(sa.select(sa.func.setval(sequence, sa.func.greatest(sa.func.max(serial), 1))))
    return read.rows


def _chunks(db: sa.Connection, table: sa.Table) -> Iterator[Sequence[sa.Row[Any]]]:
    with db.execute(table.select().execution_options(yield_per=ROWS_AT_ONCE)) as result:
        yield from result.partitions()
