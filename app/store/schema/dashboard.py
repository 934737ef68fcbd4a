"""What the dashboard keeps. A scope is `*` for everything, a repository's id, or `@login` for a person's uploads."""

import sqlalchemy as sa

from autodev.app.store.schema.core import metadata

sessions = sa.Table(
    "sessions",
    metadata,
    # A hash of the cookie.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("login", sa.Text),
    # Encrypted with a key that only the cookie holds.
    sa.Column("token", sa.Text, nullable=False),
    sa.Column("repositories", sa.JSON, nullable=False),
    sa.Column("checked_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False, index=True),
)

figures = sa.Table(
    "figures",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    # When the day began, in UTC.
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("counts", sa.JSON, nullable=False),
)

# Counts for all time, by the key of a metric's series.
totals = sa.Table(
    "totals", metadata, sa.Column("name", sa.Text, primary_key=True), sa.Column("amount", sa.Double, nullable=False)
)

# The search index. Its key yields the newest tasks with a word first.
words = sa.Table(
    "words",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    sa.Column("word", sa.Text, primary_key=True),
    # When the task was created.
    sa.Column("at", sa.Double, primary_key=True),
    sa.Column("task_id", sa.Text, primary_key=True),
    sqlite_with_rowid=False,
)
