"""The tables. A change here needs a migration; a test compares the two."""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

# SQLite only counts up a column that is declared INTEGER.
_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_LIVE = sa.text("state NOT IN ('COMPLETED', 'FAILED', 'CANCELLED')")


def _serial() -> sa.Column[int]:
    return sa.Column("id", _SERIAL, primary_key=True)


def _required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def _partial(name: str, *columns: str, where: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def _task(**options: Any) -> sa.Column[str]:
    return sa.Column("task_id", sa.Text, sa.ForeignKey("tasks.id"), nullable=False, **options)


deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("source", sa.Text),
    _required("event", sa.Text),
    sa.Column("repository_id", sa.BigInteger),
    sa.Column("repository", sa.Text),
    sa.Column("number", sa.BigInteger),
    _required("received_at", sa.Double, index=True),
    # In the dashboard's figures: 1 as received, 2 also as processed or ignored.
    _required("counted", sa.Integer, server_default="0", index=True),
    _required("body", sa.LargeBinary),
    sa.Index("ix_deliveries_repository", "repository_id", "received_at"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    _serial(),
    _required("kind", sa.Text),
    _required("name", sa.Text),
    _required("key", sa.Text),
    _required("lane", sa.Text),
    _required("status", sa.Text),
    _required("due_at", sa.Double),
    _required("attempts", sa.Integer),
    _required("installation_id", sa.BigInteger),
    _required("repository_id", sa.BigInteger),
    sa.Column("delivery_id", sa.Text, index=True),
    sa.Column("error", sa.Text),
    # Set if the handler would not act on its delivery: the reason, which may be empty.
    sa.Column("ignored", sa.Text),
    sa.Column("topic", sa.Text),  # The delivery's.
    sa.Index("ix_jobs_turn", "status", "lane", "installation_id", "repository_id", "id", "due_at"),
    sa.Index("ix_jobs_due", "status", "lane", "due_at"),
    sa.Index("ix_jobs_key", "key", "status"),
    sqlite_autoincrement=True,
)

tasks = sa.Table(
    "tasks",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    _required("kind", sa.Text),
    _required("subject", sa.Text),
    sa.Column("installation_id", sa.BigInteger, index=True),
    sa.Column("repository_id", sa.BigInteger),
    sa.Column("repository", sa.Text, index=True),
    sa.Column("number", sa.BigInteger),
    _required("state", sa.Text),
    _required("reason", sa.Text),
    _required("reason_code", sa.Text, server_default=""),
    _required("run", sa.Integer),
    _required("epoch", sa.Integer),
    _required("authorised_by", sa.Text),
    sa.Column("delivery_id", sa.Text),
    _required("data", sa.JSON),
    _required("created_at", sa.Double, index=True),
    _required("started_at", sa.Double),
    _required("changed_at", sa.Double),
    sa.Index("ix_tasks_state", "state", "created_at"),
    sa.Index("ix_tasks_changed", "state", "changed_at"),
    sa.Index("ix_tasks_newest_in_state", "repository_id", "state", "created_at"),
    sa.Index("ix_tasks_one_live", "kind", "subject", unique=True, sqlite_where=_LIVE, postgresql_where=_LIVE),
)

runs = sa.Table(
    "runs",
    metadata,
    _task(primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    # The label, comment or click that asked for the run. It starts one run, however often it is handled.
    _required("cause", sa.Text, unique=True),
    _required("authorised_by", sa.Text),
    _required("started_at", sa.Double),
    # Filled when a retry replaces the run.
    sa.Column("ending", sa.JSON(none_as_null=True)),
)

links = sa.Table("links", metadata, sa.Column("name", sa.Text, primary_key=True), _task(primary_key=True, index=True))

inbox = sa.Table(
    "inbox",
    metadata,
    _serial(),
    _task(),
    _required("cause", sa.Text),
    _required("body", sa.JSON),
    _required("used", sa.Boolean),
    sa.UniqueConstraint("task_id", "cause", name="uq_inbox_cause"),
)

events = sa.Table(
    "events",
    metadata,
    _serial(),
    _task(index=True),
    _required("run", sa.Integer),
    _required("at", sa.Double),
    _required("state", sa.Text),
    _required("summary", sa.Text),
    _required("code", sa.Text, server_default=""),
    sa.Column("agent", sa.Text),
    _required("details", sa.JSON),
    # 1 once it is in the dashboard's figures and search index.
    _required("counted", sa.Integer, server_default="0", index=True),
    _partial("ix_events_agent_runs", "at", where="agent IS NOT NULL"),
)

transcripts = sa.Table(
    "transcripts",
    metadata,
    _serial(),
    _required("owner", sa.Text),
    _required("name", sa.Text),
    _required("entry", sa.JSON),
    sa.Index("ix_transcripts_name", "owner", "name", "id"),
)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    _required("content", sa.LargeBinary),
)

records = sa.Table(
    "records",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    _required("value", sa.JSON),
)

ledger = sa.Table(
    "ledger",
    metadata,
    _serial(),
    _required("owner", sa.Text, index=True),
    sa.Column("repository_id", sa.BigInteger),
    _required("at", sa.Double, index=True),
    _required("agent", sa.Text),
    _required("model", sa.Text),
    # Until the call is settled, its worst case.
    _required("usd", sa.Double),
    _required("settled", sa.Boolean),
    *(_required(f"{kind}_tokens", sa.BigInteger) for kind in ("input", "output", "cache_read", "cache_write")),
    _required("accounts", sa.JSON),
    sqlite_autoincrement=True,
)

# The ledger's running totals, so that checking a cap does not grow with it.
accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _required("usd", sa.Double),
    _required("opened_at", sa.Double),
)

holds = sa.Table(
    "holds",
    metadata,
    sa.Column("repository_id", sa.BigInteger, primary_key=True, autoincrement=False),
    _required("repository", sa.Text),
    _required("since", sa.Double),
    # A writer's login, or none for the admin.
    sa.Column("paused_by", sa.Text),
)

# Who is signed in to the dashboard.
sessions = sa.Table(
    "sessions",
    metadata,
    # A hash of the cookie.
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("login", sa.Text),
    # Encrypted with a key that only the cookie holds.
    _required("token", sa.Text),
    _required("repositories", sa.JSON),
    _required("checked_at", sa.Double),
    _required("expires_at", sa.Double, index=True),
)

# A scope is `*` for everything, a repository's id, or `@login` for a person's uploads.
figures = sa.Table(
    "figures",
    metadata,
    sa.Column("scope", sa.Text, primary_key=True),
    # When the day began, in UTC.
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    _required("counts", sa.JSON),
)

# As `figures`, but under the narrowest scope alone, and by model.
spending = sa.Table(
    "spending",
    metadata,
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("scope", sa.Text, primary_key=True),
    # Empty if it is not recorded.
    sa.Column("model", sa.Text, primary_key=True),
    # The dollars of the day's model calls.
    _required("spent", sa.Double),
    # The runs that aimed at a pull request and ended that day, and all that they cost.
    *(_required(name, sa.Double) for name in ("merged", "unmerged", "usd", "tokens")),
    # The merges that have a verdict, and those of them that are proven.
    *(_required(name, sa.Double) for name in ("judged", "proven")),
)

# Counts for all time, by the key of a metric's series.
totals = sa.Table("totals", metadata, sa.Column("name", sa.Text, primary_key=True), _required("amount", sa.Double))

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
