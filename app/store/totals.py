"""Counts for all time, which outlast the events and the model calls that they count."""

import sqlalchemy as sa

from autodev.app.core.metrics import FROM_PLUGINS, Counts, Metric, add
from autodev.app.store import ledger, schema
from autodev.app.store.database import upsert
from autodev.app.store.schema import totals

TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
_AGENT = {"agent": FROM_PLUGINS}
TOKENS = Metric("autodev_model_tokens_total", "counter", "Tokens of model calls.", _AGENT | {"kind": TOKEN_KINDS})
COST = Metric("autodev_model_cost_usd_total", "counter", "Cost of model calls, in US dollars.", _AGENT, scale=10**9)

# The row whose amount is a time: model calls from before it are in the totals. One read then gets both.
_CALLS_UNTIL = "model calls until"


def _stored(db: sa.Connection) -> Counts:
    return {row.name: row.amount for row in db.execute(sa.select(totals))}


def increase(db: sa.Connection, counts: Counts) -> None:
    before = _stored(db) if counts else {}
    for name, amount in sorted(counts.items()):
        upsert(db, totals, name=name, amount=before.get(name, 0) + amount)


def read(db: sa.Connection) -> Counts:
    """The totals, with the settled model calls that are not in them yet."""
    counts, call = _stored(db), schema.ledger.c
    return add(counts, _of_calls(db, call.at >= counts.pop(_CALLS_UNTIL, 0), call.settled))


def calls_until(db: sa.Connection) -> float:
    return db.scalar(sa.select(totals.c.amount).where(totals.c.name == _CALLS_UNTIL)) or 0


def uncounted_calls(db: sa.Connection, now: float) -> Counts:
    """The model calls that can no longer change. One that never settled counts at its worst case, as in the budgets."""
    at = schema.ledger.c.at
    return _of_calls(db, at >= calls_until(db), at < horizon(now))


def count_calls(db: sa.Connection, now: float) -> None:
    if counts := uncounted_calls(db, now):
        increase(db, counts)
        upsert(db, totals, name=_CALLS_UNTIL, amount=horizon(now))


def horizon(now: float) -> float:
    """Calls from before this time can no longer change."""
    return now - 2 * ledger.LONGEST_CALL


def _of_calls(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> Counts:
    call = schema.ledger.c
    # Whole billionths, since a sum of floats varies with its order, and a counter that falls is taken for a restart.
    nano = sa.cast(call.usd * COST.scale, sa.BigInteger)
    sums = (sa.func.sum(column) for column in (nano, *(call[f"{kind}_tokens"] for kind in TOKEN_KINDS)))
    counts: Counts = {}
    for agent, cost, *tokens in db.execute(sa.select(call.agent, *sums).where(*conditions).group_by(call.agent)):
        add(counts, COST.of(int(cost), agent))
        for kind, number in zip(TOKEN_KINDS, tokens, strict=True):
            add(counts, TOKENS.of(int(number), agent, kind))
    return counts
