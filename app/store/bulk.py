"""Inserting many rows at once, for the webhooks. SQLAlchemy's work for each row would cost more than storing it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

# Each number of rows is a statement of its own in the driver's cache.
ROWS_AT_ONCE = 32

Rows = Sequence[Mapping[str, Any]]


def insert(db: sa.Connection, table: sa.Table, rows: Rows, ending: str = "") -> list[Any]:
    """Insert rows with the same keys in the same order, and values that the driver knows. `ending` may return some."""
    returned: list[Any] = []
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[start : start + ROWS_AT_ONCE]
        statement = _statement(db.dialect.name, table.name, tuple(some[0]), len(some))
        result = db.exec_driver_sql(statement + ending, tuple([value for row in some for value in row.values()]))
        returned += result.scalars() if result.returns_rows else ()
    return returned


@functools.cache
def _statement(dialect: str, table: str, columns: tuple[str, ...], count: int) -> str:
    # An error undoes the whole transaction. Without `OR FAIL`, SQLite would write a file to undo just this statement.
    verb, mark = ("INSERT OR FAIL", "?") if dialect == "sqlite" else ("INSERT", "%s")
    row = f"({', '.join([mark] * len(columns))})"
    return f"{verb} INTO {table} ({', '.join(columns)}) VALUES {', '.join([row] * count)}"
