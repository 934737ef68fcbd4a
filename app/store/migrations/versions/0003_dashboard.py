"""What the dashboard stores beyond the first release. Like every revision, this imports nothing of AutoDev."""

from collections import defaultdict
from collections.abc import Iterator

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

DAY = 86_400
OF_RUNS = ("merged", "unmerged", "usd", "tokens")


def upgrade() -> None:
    op.add_column("jobs", sa.Column("ignored", sa.Text))
    op.add_column("holds", sa.Column("paused_by", sa.Text))
    op.create_index("ix_tasks_changed", "tasks", ["state", "changed_at"])
    _fill_spending(op.get_bind())


def _fill_spending(db: sa.Connection) -> None:
    """Spend is summed from the ledger. Merges move here from the daily figures, which have no model and no verdict."""
    amounts = ("spent", *OF_RUNS, "judged", "proven")
    spending = op.create_table(
        "spending",
        sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("scope", "model")),
        *(sa.Column(name, sa.Double, nullable=False) for name in amounts),
    )
    found: dict[tuple[int, str, str], dict[str, float]] = defaultdict(lambda: dict.fromkeys(amounts, 0))
    figures = sa.table("figures", sa.column("scope"), sa.column("at"), sa.column("counts", sa.JSON))
    for scope, at, counts in db.execute(sa.select(figures)).all():
        if moved := {name: counts.pop(name) for name in OF_RUNS if name in counts}:
            db.execute(figures.update().where(figures.c.scope == scope, figures.c.at == at).values(counts=counts))
            if scope != "*":  # Which is the sum of the others.
                found[at, scope, ""].update(moved)
    for key, usd in _summed_calls(db):
        found[key]["spent"] += usd
    rows = [{"at": at, "scope": scope, "model": model} | counts for (at, scope, model), counts in found.items()]
    op.bulk_insert(spending, rows)


def _summed_calls(db: sa.Connection) -> Iterator[tuple[tuple[int, str, str], float]]:
    """The calls that are in the totals for all time already. The service sums the later ones."""
    until = db.scalar(sa.text("SELECT amount FROM totals WHERE name = 'model calls until'")) or 0
    first = db.scalar(sa.text("SELECT min(at) FROM ledger"))
    of_day = sa.text(
        "SELECT repository_id, authorised_by, model, sum(usd) FROM ledger "
        "LEFT JOIN runs ON task_id = owner AND number = 1 AND repository_id IS NULL "
        "WHERE at >= :day AND at < :until GROUP BY repository_id, authorised_by, model"
    )
    for day in range(int(first // DAY * DAY), int(until) + 1, DAY) if first is not None else ():
        for repository_id, sender, model, usd in db.execute(of_day, {"day": day, "until": min(day + DAY, until)}):
            yield (day, str(repository_id or (f"@{sender}" if sender else "*")), model), usd
